//! Schedulers: the login node, a job's grant, and a job script before it is submitted.

pub mod grant;
pub mod login;
pub mod meeting;
pub mod ranks;
pub mod refused;
pub mod request;
pub mod script;

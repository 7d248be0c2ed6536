use crate::checks::builds::Judged;
use crate::checks::{Case, Fix};
use crate::facts::Framework;
pub fn replacement(_: &Case, _: &Judged, _: Framework) -> Option<Fix> {
    None
}

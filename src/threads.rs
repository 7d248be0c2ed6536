//! Work on other threads, which still gets done where a process limit allows no more of them.

use std::sync::{Arc, Mutex};
use std::thread::{self, Scope, ScopedJoinHandle};

pub enum Task<'scope, T> {
    Running(ScopedJoinHandle<'scope, Option<T>>),
    /// It runs when its result is asked for.
    Deferred(Box<dyn FnOnce() -> Option<T> + 'scope>),
}

impl<T> Task<'_, T> {
    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running(thread) if !thread.is_finished())
    }
}

pub fn start<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Task<'scope, T> {
    // A failed spawn drops its closure, so the work is kept where either side can take it.
    let work = Arc::new(Mutex::new(Some(work)));
    let run = move || work.lock().ok()?.take().map(|work| work());
    thread::Builder::new()
        .spawn_scoped(scope, run.clone())
        .map_or_else(|_| Task::Deferred(Box::new(run)), Task::Running)
}

pub fn joined<T>(task: Task<T>) -> T {
    let result = match task {
        Task::Running(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Task::Deferred(run) => run(),
    };
    result.unwrap_or_else(|| unreachable!("work is taken once"))
}

/// Maps every item at once, each on a thread of its own.
pub fn in_parallel<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let tasks: Vec<_> = items.into_iter().map(|item| start(scope, || work(item))).collect();
        tasks.into_iter().map(joined).collect()
    })
}

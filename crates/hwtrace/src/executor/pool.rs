use std::iter;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::threads::Threads;

/// Threads that are kept from one piece of work to the next.
#[derive(Default)]
pub(crate) struct IdleThreads(Mutex<Started>);

#[derive(Default)]
struct Started {
    threads: Option<Threads>,
    /// How many were asked for, which may be more than the system granted.
    wanted: usize,
}

impl IdleThreads {
    /// Up to this many threads in all. If the system refuses some, fewer do the work.
    ///
    /// A pool has its helpers to itself, so that work which runs at once never waits for other work.
    pub(crate) fn pool(&self, threads: usize) -> Pool<'_> {
        let wanted = threads.saturating_sub(1);
        let idle = Some(std::mem::take(&mut *lock(&self.0))).filter(|idle| idle.wanted >= wanted);
        let started = idle.unwrap_or_else(|| Started { threads: Threads::start(wanted), wanted });
        let granted = started.threads.as_ref().map_or(0, Threads::count);
        Pool { home: self, started, threads: 1 + wanted.min(granted) }
    }
}

/// The calling thread and its helpers.
pub(crate) struct Pool<'h> {
    home: &'h IdleThreads,
    started: Started,
    threads: usize,
}

impl Drop for Pool<'_> {
    fn drop(&mut self) {
        *lock(&self.home.0) = std::mem::take(&mut self.started);
    }
}

impl Pool<'_> {
    pub(crate) fn threads(&self) -> usize {
        self.threads
    }

    /// Runs `work` on each of the states at once. The first is the calling thread's.
    pub(crate) fn each<S: Send>(&self, states: &mut [S], work: impl Fn(&mut S) + Sync) {
        match (&self.started.threads, states) {
            (Some(threads), [own, others @ ..]) => threads.each(own, others, work),
            (_, states) => states.iter_mut().for_each(work),
        }
    }

    /// Runs `work` on every thread, and joins the values.
    pub(crate) fn fold<A: Send, E: Send>(
        &self,
        work: impl Fn() -> Result<A, E> + Sync,
        mut merge: impl FnMut(A, A) -> A,
    ) -> Result<A, E> {
        let mut values = Vec::from_iter(iter::repeat_with(|| None).take(self.threads()));
        self.each(&mut values, |value| *value = Some(work()));
        let values = values.into_iter().flatten();
        values.reduce(|total, value| Ok(merge(total?, value?))).unwrap_or_else(work)
    }
}

/// A panic reaches the caller through the pool, so a poisoned lock has nothing to add.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

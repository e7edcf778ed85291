use std::iter;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// The calling thread and its helpers.
pub(crate) struct Pool(Option<ThreadPool>);

impl Pool {
    /// Up to this many threads in all. If the system refuses some, fewer do the work.
    pub(crate) fn new(threads: usize) -> Self {
        let helpers = iter::successors(Some(threads.saturating_sub(1)), |count| Some(count / 2));
        let build = |count| ThreadPoolBuilder::new().num_threads(count).build().ok();
        Self(helpers.take_while(|&count| count > 0).find_map(build))
    }

    pub(crate) fn threads(&self) -> usize {
        1 + self.0.as_ref().map_or(0, ThreadPool::current_num_threads)
    }

    /// Runs `work` on each of the states at once. The first is the calling thread's.
    pub(crate) fn each<S: Send>(&self, states: &mut [S], work: impl Fn(&mut S) + Sync) {
        match (&self.0, states) {
            (Some(pool), [own, others @ ..]) => pool.in_place_scope(|scope| {
                others.iter_mut().for_each(|state| scope.spawn(|_| work(state)));
                work(own);
            }),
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

//! Threads that help the calling one.

use std::iter;

use memmap2::MmapMut;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

/// The memory that threads may come to share, and each one's own, with its stack.
const SHARED_BYTES: usize = 64 << 20;
const THREAD_BYTES: usize = 12 << 20;

pub(super) struct Threads(ThreadPool);

impl Threads {
    /// As many as the system grants, if it grants any.
    pub(super) fn start(wanted: usize) -> Option<Self> {
        let counts = iter::successors(Some(wanted), |count| Some(count / 2));
        let build = |count| ThreadPoolBuilder::new().num_threads(count).build().ok();
        counts.take_while(|&count| count > 0).filter(has_memory_for).find_map(build).map(Self)
    }

    pub(super) fn count(&self) -> usize {
        self.0.current_num_threads()
    }

    /// Runs `work` on all the states at once, and on `own` in the calling thread.
    pub(super) fn each<S: Send>(
        &self,
        own: &mut S,
        others: &mut [S],
        work: impl Fn(&mut S) + Sync,
    ) {
        self.0.in_place_scope(|scope| {
            for state in others {
                scope.spawn(|_| work(state));
            }
            work(own);
        });
    }
}

/// Under a limit on memory, stacks would otherwise take it all and leave none to work in.
fn has_memory_for(threads: &usize) -> bool {
    MmapMut::map_anon(threads.saturating_mul(THREAD_BYTES).saturating_add(SHARED_BYTES)).is_ok()
}

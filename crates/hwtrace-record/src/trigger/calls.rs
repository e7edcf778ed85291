//! Pairs each return with its call, by thread and stack pointer.
//!
//! Counting would not do. A `longjmp` leaves calls with no return, the kernel reports none beyond 64
//! nested calls, and a call may have begun before the recording.

use std::collections::HashMap;

use hwtrace_abi::Tid;
use hwtrace_time::Time;

/// The most calls that share a stack pointer, as tail calls do, and still have their returns reported.
const DEEPEST_CHAIN: usize = 64;

/// Each thread's open calls, outermost first, with the stack pointer at their first instruction.
#[derive(Debug, Default)]
pub(super) struct Calls(HashMap<Tid, Vec<(u64, Time)>>);

impl Calls {
    pub(super) fn enter(&mut self, tid: Tid, frame: u64, time: Time) {
        let open = self.0.entry(tid).or_default();
        open.truncate(open.partition_point(|&(outer, _)| outer >= frame));
        let first_alike = open.partition_point(|&(outer, _)| outer > frame);
        if open.len() - first_alike == DEEPEST_CHAIN {
            open.remove(first_alike);
        }
        open.push((frame, time));
    }

    /// Gives when the call began.
    pub(super) fn leave(&mut self, tid: Tid, frame: u64) -> Option<Time> {
        let open = self.0.get_mut(&tid)?;
        open.truncate(open.partition_point(|&(outer, _)| outer >= frame));
        open.pop_if(|(last, _)| *last == frame).map(|(_, began)| began)
    }

    pub(super) fn forget(&mut self, tid: Tid) {
        self.0.remove(&tid);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_never_return_neither_mislead_nor_pile_up() {
        let (mut calls, tid) = (Calls::default(), Tid(1));
        assert_eq!(calls.leave(tid, 900), None);
        calls.enter(tid, 900, Time(1));
        calls.enter(Tid(2), 900, Time(2));
        for time in 10..1000 {
            calls.enter(tid, 800, Time(time));
            calls.enter(tid, 700, Time(time));
        }
        assert_eq!(calls.0[&tid].len(), 2 + DEEPEST_CHAIN);
        assert_eq!(calls.leave(tid, 750), None);
        assert_eq!(calls.leave(tid, 800), Some(Time(999)));
        assert_eq!(calls.leave(tid, 900), Some(Time(1)));
        assert_eq!(calls.leave(tid, 900), None);
        assert_eq!(calls.leave(Tid(2), 900), Some(Time(2)));
    }
}

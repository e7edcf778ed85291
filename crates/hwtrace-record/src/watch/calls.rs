//! Pairs the end of each call with its beginning.
//!
//! Counting would not do. An exception or a `longjmp` leaves a call with no end, coroutines take
//! turns on a thread, and a call may have begun before the recording.

use std::collections::HashMap;
use std::mem;

use hwtrace_abi::Tid;
use hwtrace_time::Time;

use super::frames::Frame;

/// The most open calls that share a frame. Go's panics would pile them up for ever.
const DEEPEST: usize = 1 << 16;

/// The open calls of each thread, or in Go of each process.
#[derive(Debug, Default)]
pub(super) struct Calls(HashMap<Tid, HashMap<Frame, Open>>);

#[derive(Debug, Default)]
struct Open {
    /// Outermost first.
    began: Vec<Time>,
    is_restarting: bool,
}

impl Calls {
    /// Unless recursive calls share a frame, as in Go, an earlier call with this one is over.
    pub(super) fn enter(&mut self, owner: Tid, frame: Frame, time: Time, is_shared: bool) {
        let open = self.0.entry(owner).or_default().entry(frame).or_default();
        if mem::take(&mut open.is_restarting) {
            return;
        }
        if !is_shared {
            open.began.clear();
        } else if open.began.len() == DEEPEST {
            open.began.drain(..DEEPEST / 2);
        }
        open.began.push(time);
    }

    /// The next entry with this frame is the same call going on.
    pub(super) fn restart(&mut self, owner: Tid, frame: Frame) {
        if let Some(open) = self.0.get_mut(&owner).and_then(|frames| frames.get_mut(&frame)) {
            open.is_restarting = true;
        }
    }

    pub(super) fn began(&self, owner: Tid, frame: Frame) -> Option<Time> {
        self.0.get(&owner)?.get(&frame)?.began.last().copied()
    }

    pub(super) fn leave(&mut self, owner: Tid, frame: Frame) {
        let Some(frames) = self.0.get_mut(&owner) else { return };
        let Some(open) = frames.get_mut(&frame) else { return };
        open.is_restarting = false;
        open.began.pop();
        if open.began.is_empty() {
            frames.remove(&frame);
        }
    }

    pub(super) fn forget(&mut self, owner: Tid) {
        self.0.remove(&owner);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWNER: Tid = Tid(1);
    const OUTER: Frame = Frame { base: 900, caller: 1 };
    const INNER: Frame = Frame { base: 800, caller: 2 };

    #[test]
    fn calls_that_never_return_neither_mislead_nor_pile_up() {
        let mut calls = Calls::default();
        calls.enter(OWNER, OUTER, Time(1), false);
        calls.enter(Tid(2), OUTER, Time(2), false);
        (10..1000).for_each(|time| calls.enter(OWNER, INNER, Time(time), false));
        assert_eq!(calls.began(OWNER, Frame { caller: 3, ..INNER }), None);
        assert_eq!(calls.began(OWNER, INNER), Some(Time(999)));
        calls.leave(OWNER, INNER);
        assert_eq!((calls.began(OWNER, INNER), calls.began(OWNER, OUTER)), (None, Some(Time(1))));
    }

    #[test]
    fn calls_that_share_a_frame_nest_and_a_restart_is_no_call() {
        let mut calls = Calls::default();
        calls.enter(OWNER, INNER, Time(1), true);
        calls.enter(OWNER, INNER, Time(2), true);
        calls.restart(OWNER, INNER);
        calls.enter(OWNER, INNER, Time(3), true);
        for began in [Some(Time(2)), Some(Time(1)), None] {
            assert_eq!(calls.began(OWNER, INNER), began);
            calls.leave(OWNER, INNER);
        }
    }
}

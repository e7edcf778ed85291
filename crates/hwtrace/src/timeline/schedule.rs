//! Which thread had a CPU, from switch records of either kind and ITRACE_START.

use hwtrace_abi::{Pid, Tid};
use hwtrace_time::Time;

#[derive(Clone, Copy, Debug)]
pub(super) struct Switch {
    pub(super) time: Time,
    pub(super) kind: SwitchKind,
    pub(super) pid: Pid,
    pub(super) tid: Tid,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SwitchKind {
    /// The thread is leaving the CPU.
    Left,
    /// It has exited, and its own events will not tell when it leaves.
    Exited,
    /// The one that leaves names this thread as the next.
    Chosen,
    /// The thread switched in, or started tracing.
    Arrived,
}

/// One thread's time on a CPU. The switch to it happened between its two times.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    /// When the thread before it left.
    pub(crate) since: Time,
    pub(crate) arrived: Time,
    pub(crate) ids: (Pid, Tid),
}

/// The turns in order, each of another thread than the one before.
pub(super) fn turns(mut switches: Vec<Switch>) -> Vec<Turn> {
    switches.sort_by_key(|switch| switch.time);
    let (mut turns, mut left) = (Vec::<Turn>::new(), None);
    for (index, switch) in switches.iter().enumerate() {
        let arrives_next = || {
            switches
                .get(index + 1)
                .is_some_and(|next| next.kind == SwitchKind::Arrived && next.tid == switch.tid)
        };
        let ids = (switch.pid, switch.tid);
        match switch.kind {
            SwitchKind::Left | SwitchKind::Exited => {
                if turns.is_empty() && switch.kind == SwitchKind::Left {
                    turns.push(Turn { since: Time::MIN, arrived: Time::MIN, ids });
                }
                left = Some(switch.time);
            }
            // Between the two records of a switch the kernel still works for the old thread.
            SwitchKind::Chosen if arrives_next() => {}
            SwitchKind::Chosen | SwitchKind::Arrived => {
                let since = left.take().unwrap_or(switch.time);
                if turns.last().is_none_or(|last| last.ids != ids) {
                    turns.push(Turn { since, arrived: switch.time, ids });
                }
            }
        }
    }
    turns.shrink_to_fit();
    turns
}

//! Which thread had a CPU, from switch records of either kind and ITRACE_START.

use hwtrace_abi::{Pid, Tid};
use hwtrace_time::Time;

use super::history::History;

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
    /// The one that leaves names this thread as the next.
    Chosen,
    /// The thread switched in, or started tracing.
    Arrived,
}

pub(super) fn occupants(mut switches: Vec<Switch>) -> History<(Pid, Tid)> {
    switches.sort_by_key(|switch| switch.time);
    let mut history = History::default();
    for (index, switch) in switches.iter().enumerate() {
        let arrives_next = || {
            switches
                .get(index + 1)
                .is_some_and(|next| next.kind == SwitchKind::Arrived && next.tid == switch.tid)
        };
        let since = match switch.kind {
            SwitchKind::Left if index == 0 => Time::MIN,
            SwitchKind::Left => continue,
            // Between the two records of a switch the kernel still works for the old thread.
            SwitchKind::Chosen if arrives_next() => continue,
            SwitchKind::Chosen | SwitchKind::Arrived => switch.time,
        };
        history.set(since, (switch.pid, switch.tid));
    }
    history
}

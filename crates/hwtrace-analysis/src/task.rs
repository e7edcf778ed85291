//! What a flow of control belongs to.

use hwtrace::{Cpu, Gap, GapReason, Pid, Thread, Tid};

/// A thread under all its names. Each CPU has its own idle task, and its own unknown one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct TaskId {
    pid: Option<Pid>,
    tid: Option<Tid>,
    cpu: Option<Cpu>,
}

impl TaskId {
    pub(crate) fn new(thread: Option<Thread>, cpu: Option<Cpu>) -> Self {
        let (pid, tid) = (thread.and_then(Thread::pid), thread.map(Thread::tid));
        match tid {
            None | Some(Tid(0)) => Self { pid, tid, cpu },
            Some(_) => Self { pid, tid, cpu: None },
        }
    }
}

/// Whether a gap is one in the trace itself, and not among the other records.
pub(crate) fn breaks_flow(gap: &Gap) -> bool {
    !matches!(gap.reason(), GapReason::BadRecord | GapReason::LostRecords | GapReason::LostSamples)
}

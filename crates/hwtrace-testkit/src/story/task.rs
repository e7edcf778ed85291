use hwtrace_abi::{Pid, Tid};

/// A thread of a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    /// The process.
    pub pid: Pid,
    /// The thread.
    pub tid: Tid,
}

impl Task {
    /// What a CPU runs when it has nothing to do.
    pub const IDLE: Self = Self::process(0);
    /// The ids in a record that is about no thread.
    pub const NONE: Self = Self { pid: Pid::NONE, tid: Tid::NONE };

    /// The first thread of a process.
    pub const fn process(pid: u32) -> Self {
        Self { pid: Pid(pid), tid: Tid(pid) }
    }

    /// Another thread of the same process.
    pub const fn thread(self, tid: u32) -> Self {
        Self { pid: self.pid, tid: Tid(tid) }
    }
}

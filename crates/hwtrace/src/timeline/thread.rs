use std::fmt;

use hwtrace_abi::{Pid, Tid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NameId(pub(crate) u32);

impl NameId {
    pub(super) const NONE: Self = Self(u32::MAX);
}

/// A thread under one of its names. [`Timeline::thread_name`](crate::Timeline::thread_name) gives the name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Thread {
    pub(super) pid: Pid,
    pub(super) tid: Tid,
    pub(crate) name: NameId,
}

impl Thread {
    /// Its process.
    #[inline]
    pub fn pid(self) -> Option<Pid> {
        self.pid.known()
    }

    /// Its id.
    #[inline]
    pub fn tid(self) -> Tid {
        self.tid
    }

    /// Plain numbers, to keep it in a file.
    #[inline]
    pub fn to_bits(self) -> [u32; 3] {
        [self.pid.0, self.tid.0, self.name.0]
    }

    /// The thread that gave these [bits](Self::to_bits).
    #[inline]
    pub fn from_bits([pid, tid, name]: [u32; 3]) -> Option<Self> {
        Some(Self { pid: Pid(pid), tid: Tid(tid).known()?, name: NameId(name) })
    }
}

impl fmt::Debug for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Thread").field("pid", &self.pid()).field("tid", &self.tid).finish()
    }
}

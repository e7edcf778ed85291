//! What one emptying of the rings has shown.

use std::collections::HashSet;
use std::ops::Range;
use std::time::SystemTime;

use hwtrace_abi::{FileIdentity, Mmap, Pid};
use hwtrace_symbols::{BuildId, Inode};

pub(super) const PAGE_SIZE: u64 = 4096;

#[derive(Debug, Default)]
pub(super) struct Round {
    pub(super) mappings: Vec<Mapped>,
    /// The processes that have mapped memory for code.
    pub(super) jit_processes: HashSet<Pid>,
    /// Each child, and its parent.
    pub(super) forks: Vec<(Pid, Pid)>,
    /// The processes that have rows.
    pub(super) ran: Vec<Pid>,
    /// The pages that samples fell on.
    pub(super) pages: Vec<u64>,
}

/// What a reader will know a file by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    BuildId(BuildId),
    Inode(Inode, Vec<u8>),
}

/// A mapping of a file's code.
#[derive(Clone, Debug)]
pub(super) struct Mapped {
    pub(super) key: Key,
    pub(super) path: Vec<u8>,
    pub(super) pid: Pid,
    pub(super) addresses: Range<u64>,
    /// A time before it was made, unless that was before the recording.
    pub(super) since: Option<SystemTime>,
    /// A time after it was made.
    pub(super) seen: SystemTime,
    /// Whether its process is likely to have rows, as most on a whole machine are not.
    pub(super) is_likely: bool,
}

impl Mapped {
    pub(super) fn of(
        mmap: &Mmap<'_>,
        id: Option<BuildId>,
        since: Option<SystemTime>,
        is_likely: bool,
    ) -> Option<Self> {
        let key = match (id, mmap.details?.file) {
            (Some(id), _) => Key::BuildId(id),
            (None, FileIdentity::Inode { major, minor, inode: number @ 1.., generation })
                if !mmap.is_anonymous() =>
            {
                let generation = (generation != 0).then_some(generation);
                Key::Inode(Inode { device: (major, minor), number, generation }, mmap.path.into())
            }
            _ => return None,
        };
        let addresses = mmap.start..mmap.start.saturating_add(mmap.length);
        let (path, seen) = (mmap.path.into(), SystemTime::now());
        Some(Self { key, path, pid: mmap.pid, addresses, since, seen, is_likely })
    }
}

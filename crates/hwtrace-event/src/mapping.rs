//! Memory that we share with the kernel.

#![allow(unsafe_code)]

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, slice};

use memmap2::{MmapOptions, MmapRaw};
use nix::errno::Errno;
use nix::unistd::{SysconfVar, sysconf};

use crate::mmap_page::MmapPage;
use crate::{Error, ErrorKind, Limits};

/// The bytes in all of this process's mappings, for an error to tell.
static LOCKED: AtomicUsize = AtomicUsize::new(0);

/// The size of a page of memory, in bytes.
pub fn page_size() -> usize {
    let size = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().and_then(|size| size.try_into().ok());
    size.expect("Linux tells every process its page size")
}

/// The smallest ring that holds this many bytes: a power of two, and at least a page.
pub fn ring_size(bytes: usize) -> Result<usize, Error> {
    let size = bytes.max(page_size()).checked_next_power_of_two();
    size.filter(|&size| isize::try_from(size).is_ok()).ok_or_else(|| {
        Error::new(ErrorKind::Invalid, format!("a ring of {bytes} bytes does not fit in memory"))
    })
}

/// The bytes from a ring's tail to its head.
pub(crate) fn distance(tail: u64, head: u64) -> usize {
    // A 32-bit kernel's head wraps at 2^32 and our tail does not, so the cast must cut.
    head.wrapping_sub(tail) as usize
}

/// Some whole pages of an event.
#[derive(Debug)]
pub(crate) struct Mapping(MmapRaw);

impl Mapping {
    /// A mapping that is not `writable` tells the kernel to overwrite what has not been read.
    pub(crate) fn new(
        event: BorrowedFd<'_>,
        offset: usize,
        size: usize,
        writable: bool,
    ) -> Result<Self, Error> {
        let mut options = MmapOptions::new();
        options.offset(offset as u64).len(size);
        let fd = event.as_raw_fd();
        let map = if writable { options.map_raw(fd) } else { options.map_raw_read_only(fd) };
        map.map(Self::counted).map_err(|error| explain(error, offset > 0, size))
    }

    fn counted(map: MmapRaw) -> Self {
        LOCKED.fetch_add(map.len(), Relaxed);
        Self(map)
    }

    pub(crate) fn size(&self) -> usize {
        self.0.len()
    }

    /// The start of a writable mapping, as an event's first page.
    pub(crate) fn mmap_page(&self) -> &MmapPage {
        assert!(self.size() >= size_of::<MmapPage>());
        // SAFETY: the memory is page-aligned, large enough, and mapped for as long as `self` lives.
        // The struct is all atomics, so any bits are valid and the kernel may change them.
        unsafe { &*self.0.as_ptr().cast() }
    }

    /// `length` bytes from `position` on, in the ring that runs from `start` to the mapping's end.
    ///
    /// # Safety
    ///
    /// Nothing may write to those bytes while the slices live.
    pub(crate) unsafe fn span(&self, start: usize, position: u64, length: usize) -> [&[u8]; 2] {
        assert!(start < self.size() && length <= self.size() - start);
        let size = self.size() - start;
        let at = (position % size as u64) as usize;
        let first = length.min(size - at);
        [(start + at, first), (start, length - first)].map(|(offset, length)| {
            // SAFETY: both ranges lie in the mapping, and the caller vouches that they are still.
            unsafe { slice::from_raw_parts(self.0.as_ptr().add(offset), length) }
        })
    }

    /// Replaces `out` with a copy of the mapping, which may change meanwhile.
    pub(crate) fn copy_to(&self, out: &mut Vec<u8>) {
        out.resize(self.size(), 0);
        let words = self.0.as_ptr().cast::<usize>();
        for (index, word) in out.chunks_exact_mut(size_of::<usize>()).enumerate() {
            // SAFETY: the word is aligned and in the mapping. Its writer is the hardware, outside
            // this program, and a volatile read assumes nothing about what that does.
            word.copy_from_slice(&unsafe { words.add(index).read_volatile() }.to_ne_bytes());
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        LOCKED.fetch_sub(self.size(), Relaxed);
    }
}

fn explain(error: io::Error, is_aux: bool, size: usize) -> Error {
    let Some(errno) = error.raw_os_error() else { return Error::os("map a ring", error) };
    let (kind, why) = match Errno::from_raw(errno) {
        Errno::EPERM => {
            let needed = LOCKED.load(Relaxed) as u64 + size as u64;
            return Limits::read().locked_memory_error(needed).with_errno(errno);
        }
        Errno::ENOMEM if is_aux => (
            ErrorKind::OutOfMemory,
            "memory is short, or the PMU refuses that size or has no sink; try another size",
        ),
        Errno::ENOMEM => (ErrorKind::OutOfMemory, "memory is short; use a smaller one"),
        Errno::EOPNOTSUPP if is_aux => (ErrorKind::Unsupported, "this PMU writes no trace"),
        Errno::EINVAL if !is_aux => {
            (ErrorKind::Invalid, "an event that is inherited must be opened on each CPU")
        }
        _ => return Error::os("map a ring", error),
    };
    let ring = if is_aux { "an AUX ring" } else { "a data ring" };
    Error::new(kind, format!("cannot map {ring} of {} KiB: {why}", size >> 10)).with_errno(errno)
}

#[cfg(test)]
impl Mapping {
    /// Plain memory, for which a test plays the kernel.
    pub(crate) fn fake(size: usize) -> Self {
        Self::counted(MmapOptions::new().len(size).map_anon().unwrap().into())
    }

    /// Writes to the ring that begins at `start`, as the kernel would. No span may cover the bytes.
    pub(crate) fn write(&self, start: usize, position: u64, bytes: &[u8]) {
        for (position, &byte) in (position..).zip(bytes) {
            let at = start + (position % (self.size() - start) as u64) as usize;
            // SAFETY: the byte lies in the mapping, and tests write only beyond the head.
            unsafe { self.0.as_mut_ptr().add(at).write(byte) };
        }
    }
}

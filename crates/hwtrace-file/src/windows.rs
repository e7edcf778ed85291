//! Windows has no such signals, and refuses to shorten a file that is mapped.

#![allow(unsafe_code, reason = "mapping a file cannot be done without it")]

use std::fs::{File, Metadata};
use std::io;

use memmap2::{Mmap, MmapOptions};

pub(crate) struct Mapping(Mmap);

impl Mapping {
    pub(crate) fn new(file: &File, length: usize) -> io::Result<Self> {
        // SAFETY: as in unix.rs, but that no page can go missing.
        unsafe { MmapOptions::new().len(length).map(file) }.map(Self)
    }

    pub(crate) fn evict(&self, _: usize, _: usize) {}

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn has_faulted(&self) -> bool {
        false
    }
}

/// Maps are not rationed here, so none are counted.
pub(crate) fn live_maps() -> usize {
    0
}

pub(crate) fn device_and_inode(_: &Metadata) -> Option<(u64, u64)> {
    None
}

pub(crate) fn generation(_: &File) -> Option<u32> {
    None
}

pub(crate) fn defer_fatal_signals() {}

pub(crate) fn restore_fatal_signals() {}

pub(crate) fn die_of_deferred_signal(_: impl FnOnce()) {}

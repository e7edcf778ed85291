use std::sync::atomic::Ordering::Acquire;

use crate::Page;
use crate::mapping::Mapping;

/// A ring in which new hardware trace overwrites the oldest, so that it never stops the event.
#[derive(Debug)]
pub struct SnapshotRing {
    // This comes first, since the kernel wants it unmapped before the page.
    mapping: Mapping,
    page: Page,
    last_head: u64,
    has_wrapped: bool,
    copy: Vec<u8>,
}

/// A copy of the trace in a [`SnapshotRing`].
#[derive(Clone, Copy, Debug)]
pub struct Snapshot<'a> {
    bytes: &'a [u8],
    head: u64,
    has_wrapped: bool,
}

impl SnapshotRing {
    pub(crate) fn new(mapping: Mapping, page: Page) -> Self {
        Self { mapping, page, last_head: 0, has_wrapped: false, copy: Vec::new() }
    }

    /// The ring's size in bytes.
    pub fn size(&self) -> usize {
        self.mapping.size()
    }

    /// Copies all the trace that the ring holds, even if an earlier snapshot had some of it.
    ///
    /// Disable the event first. While it runs, the hardware writes beyond the head that the kernel
    /// shows, and the newest trace would be taken for the oldest.
    pub fn read(&mut self) -> Snapshot<'_> {
        let (head, size) = (self.page.mmap_page().aux_head.load(Acquire), self.size() as u64);
        let position = (head % size) as usize;
        self.mapping.copy_to(&mut self.copy);
        // A head that is only a position does not show whole laps. But the ring began as zeros.
        self.has_wrapped = self.has_wrapped
            || head >= size
            || head < self.last_head
            || self.copy[position..].iter().any(|&byte| byte != 0);
        self.last_head = head;
        if self.has_wrapped {
            self.copy.rotate_left(position);
        } else {
            self.copy.truncate(position);
        }
        Snapshot { bytes: &self.copy, head, has_wrapped: self.has_wrapped }
    }
}

impl<'a> Snapshot<'a> {
    /// The trace, oldest first. Once the ring has wrapped, it may begin inside a packet.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The kernel's head, at which the bytes end.
    ///
    /// Some PMUs count all that they have written. Others, such as Arm SPE and Intel PT, give a
    /// position in the ring, so after a wrap two heads do not tell how much lies between them.
    pub fn head(&self) -> u64 {
        self.head
    }

    /// Whether the ring has ever been full, in which case the bytes are as long as the ring.
    pub fn has_wrapped(&self) -> bool {
        self.has_wrapped
    }
}

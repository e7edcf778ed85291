//! The loaded segments of a file, of which a firmware image or a memory dump has thousands.

use std::ops::Deref;

use crate::placement::Segment;

/// They keep the file's order, and have an index by address.
#[derive(Clone)]
pub(super) struct Segments {
    list: Vec<Segment>,
    /// By address: each one's index, and the furthest end of its bytes or those of one before it.
    by_address: Vec<(usize, u64)>,
}

impl Segments {
    pub(super) fn new(list: Vec<Segment>) -> Self {
        let mut by_address: Vec<_> = (0..list.len()).map(|index| (index, 0)).collect();
        by_address.sort_by_key(|&(index, _)| list[index].address);
        let mut furthest = 0;
        for (index, end) in &mut by_address {
            let segment = &list[*index];
            furthest = segment.address.saturating_add(segment.file_size).max(furthest);
            *end = furthest;
        }
        Self { list, by_address }
    }

    /// The file offset of an address, and how many bytes its segment has from there on.
    pub(super) fn find(&self, address: u64) -> Option<(u64, u64)> {
        // The first to reach past the address holds it, unless it also starts past it.
        let first = self.by_address.partition_point(|&(_, furthest)| furthest <= address);
        let segment = &self.list[self.by_address.get(first)?.0];
        let skipped = address.checked_sub(segment.address)?;
        Some((segment.offset.checked_add(skipped)?, segment.file_size - skipped))
    }
}

impl Deref for Segments {
    type Target = [Segment];

    fn deref(&self) -> &[Segment] {
        &self.list
    }
}

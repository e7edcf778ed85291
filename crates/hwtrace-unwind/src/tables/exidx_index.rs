//! The entries of `.ARM.exidx` (EHABI, "Index table entries").

use hwtrace_regs::Endian;

use crate::memory::Section;

/// Pairs of words, in order of address: where a function starts, and how to unwind it.
#[derive(Clone)]
pub(crate) struct ExidxIndex<'data> {
    section: Section<'data>,
    order: Endian,
}

impl<'data> ExidxIndex<'data> {
    pub(crate) fn new(section: Section<'data>, order: Endian) -> Self {
        Self { section, order }
    }

    /// The first address above this one at which an entry starts.
    pub(crate) fn next_start(&self, address: u64) -> Option<u64> {
        self.start(self.entries_up_to(address)?)
    }

    /// The second word of the entry that covers an address, and where that word is.
    pub(super) fn entry(&self, address: u64) -> Option<(u64, u32)> {
        let index = self.entries_up_to(address)?.checked_sub(1)?;
        self.word_at(8 * index + 4)
    }

    /// How many entries start at or below an address.
    fn entries_up_to(&self, address: u64) -> Option<usize> {
        // Each function's address counts from its own entry, which `partition_point` would not give.
        let (mut low, mut high) = (0, self.section.bytes().len() / 8);
        while low < high {
            let middle = low.midpoint(high);
            if self.start(middle)? <= address {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        Some(low)
    }

    fn start(&self, index: usize) -> Option<u64> {
        self.word_at(8 * index).map(|(place, word)| prel31(place, word) & !1)
    }

    /// The address and the value of a word.
    fn word_at(&self, offset: usize) -> Option<(u64, u32)> {
        let word = self.order.read_u32(self.section.bytes().get(offset..)?)?;
        Some((self.section.address.wrapping_add(offset as u64), word))
    }
}

/// Where the 31-bit offset in the word at `place` leads.
pub(super) fn prel31(place: u64, word: u32) -> u64 {
    (place as u32).wrapping_add_signed((word << 1) as i32 >> 1).into()
}

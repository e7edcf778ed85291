//! The fast path: reading a record whose layout has been seen before.
//!
//! Reading packet by packet is slow because each header says where the next one is. But a core
//! repeats a few layouts, and two records with the same headers and padding in the same places
//! differ only in their payloads. So one masked comparison stands for all the parsing, and the
//! fields load from known offsets.

use core::fmt;

use crate::packet::{header_len, is_alignment};
use crate::record::{FIELDS, Field};
use crate::{Packet, Record};

/// The longest record, with its padding, that can be learned.
const MAX_LEN: usize = 96;
const MAX_LAYOUTS: usize = 8;
/// Learning from only some misses favours common layouts, and spares short streams the cost.
const MISSES_PER_LESSON: u8 = 8;

/// The bytes of a record and some beyond, so that every field can be loaded as a word.
pub(crate) type Window = [u8; WINDOW_LEN];
pub(crate) const WINDOW_LEN: usize = MAX_LEN + 8;

#[derive(Clone)]
struct Layout {
    /// The headers and padding, with zeros for the payloads.
    fixed: [u8; MAX_LEN],
    /// 0xff for each byte of header or padding.
    fixed_mask: [u8; MAX_LEN],
    /// The bits of each field's word that belong to it.
    field_masks: Record,
    field_offsets: [u8; FIELDS],
    len: u8,
}

impl Layout {
    /// The layout of one sound record, unless it is too long or depends on where the record lies.
    fn of(record: &[u8]) -> Option<Self> {
        if record.len() > MAX_LEN {
            return None;
        }
        let mut layout = Self {
            fixed: [0; MAX_LEN],
            fixed_mask: [0; MAX_LEN],
            field_masks: Record::default(),
            field_offsets: [0; FIELDS],
            len: record.len() as u8,
        };
        let mut start = 0;
        while start < record.len() {
            if is_alignment(&record[start..]) {
                return None;
            }
            let (packet, len) = Packet::parse(&record[start..], 0).ok()?;
            let (payload, end) = (start + header_len(record[start]), start + len);
            layout.fixed[start..payload].copy_from_slice(&record[start..payload]);
            layout.fixed_mask[start..payload].fill(0xff);
            if let Some((field, _)) = packet.field() {
                let (offset, mask) = match field {
                    // Its class is in the header.
                    Field::Operation => (start, 0xff03),
                    _ => (payload, u64::MAX >> (64 - 8 * (end - payload))),
                };
                layout.field_offsets[field as usize] = offset as u8;
                layout.field_masks.set(field, mask);
            }
            start = end;
        }
        Some(layout)
    }

    /// Has no early exit, so that it compiles to a few vector instructions.
    #[inline(always)]
    fn matches(&self, window: &Window) -> bool {
        let differences = (0..MAX_LEN).map(|i| window[i] & self.fixed_mask[i] ^ self.fixed[i]);
        differences.fold(0, |all, difference| all | difference) == 0
    }

    #[inline(always)]
    fn read(&self, window: &Window) -> Record {
        self.field_masks.select(|field| {
            let offset = usize::from(self.field_offsets[field]);
            window[offset..].first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
        })
    }
}

/// The layouts that a decoder has learned.
#[derive(Clone, Default)]
pub(crate) struct Layouts {
    // Filled from the front, and then replaced in turn.
    slots: [Option<Layout>; MAX_LAYOUTS],
    next_slot: usize,
    misses: u8,
}

impl Layouts {
    /// The record at the start of `window` and its length, if its layout is known.
    #[inline(always)]
    pub(crate) fn read(&self, window: &Window) -> Option<(Record, usize)> {
        let mut layouts = self.slots.iter().map_while(Option::as_ref);
        let layout = layouts.find(|layout| layout.matches(window))?;
        Some((layout.read(window), layout.len.into()))
    }

    /// Takes the bytes of a sound record that [`read`](Self::read) did not know.
    pub(crate) fn missed(&mut self, record: &[u8]) {
        self.misses = (self.misses + 1) % MISSES_PER_LESSON;
        if self.misses == 0
            && let Some(layout) = Layout::of(record)
        {
            self.slots[self.next_slot] = Some(layout);
            self.next_slot = (self.next_slot + 1) % MAX_LAYOUTS;
        }
    }
}

impl fmt::Debug for Layouts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Layouts").field("known", &self.slots.iter().flatten().count()).finish()
    }
}

//! The fast path: reading a record whose layout has been seen before.
//!
//! Reading packet by packet is slow because each header says where the next one is. But a core
//! repeats a few layouts, and two records with the same headers and padding in the same places
//! differ only in their payloads. So one masked comparison stands for all the parsing, and the
//! fields load from known offsets.

use crate::packet::{header_len, is_alignment};
use crate::record::{FIELDS, Field};
use crate::{Packet, Record};

/// The longest record, with its padding, that can have a layout.
pub(crate) const MAX_LEN: usize = 80;

/// The bytes of a record and some beyond, so that a word loads from any `u8` offset with no check.
pub(crate) type Window = [u8; WINDOW_LEN];
pub(crate) const WINDOW_LEN: usize = 256 + 8;

#[inline]
pub(crate) fn word_at(window: &Window, offset: u8) -> u64 {
    let bytes = &window[usize::from(offset)..];
    bytes.first_chunk().map_or(0, |word| u64::from_le_bytes(*word))
}

#[derive(Clone)]
pub(crate) struct Layout {
    /// The headers and padding, with zeros for the payloads.
    fixed: [u8; MAX_LEN],
    /// 0xff for each byte of header or padding.
    fixed_mask: [u8; MAX_LEN],
    /// The bits of each field's word that belong to it.
    field_masks: Record,
    field_offsets: [u8; FIELDS],
    len: u8,
}

impl Default for Layout {
    /// One that no record has.
    fn default() -> Self {
        let (field_masks, field_offsets) = Default::default();
        Self {
            fixed: [0xff; MAX_LEN],
            fixed_mask: [0; MAX_LEN],
            field_masks,
            field_offsets,
            len: 0,
        }
    }
}

impl Layout {
    /// The layout of one sound record, unless it is too long or depends on where the record lies.
    pub(crate) fn of(record: &[u8]) -> Option<Self> {
        if record.len() > MAX_LEN {
            return None;
        }
        let mut layout = Self { fixed: [0; MAX_LEN], len: record.len() as u8, ..Self::default() };
        let mut start = 0;
        while start < record.len() {
            if is_alignment(&record[start..]) {
                return None;
            }
            let (packet, len) = Packet::parse(&record[start..], 0).ok()?;
            let (payload, end) = (start + header_len(record[start]), start + len);
            // What came before an earlier terminator was dropped, and is no part of the record.
            if matches!(packet, Packet::End | Packet::Timestamp(_)) && end < record.len() {
                return None;
            }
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

    /// Compares the first `LEN` bytes. With no early exit, that takes a few vector instructions.
    #[inline]
    pub(crate) fn matches<const LEN: usize>(&self, window: &Window) -> bool {
        let word = |bytes: &[u8], index: usize| u64::from_ne_bytes(bytes.as_chunks().0[index]);
        let difference =
            |index| word(window, index) & word(&self.fixed_mask, index) ^ word(&self.fixed, index);
        (0..LEN / 8).fold(0, |all, index| all | difference(index)) == 0
    }

    /// The record in a window that [`matches`](Self::matches).
    // With plain `#[inline]` on this path, `report` of SPE runs 11% more instructions.
    #[inline(always)]
    pub(crate) fn read(&self, window: &Window) -> Record {
        self.field_masks.select(
            #[inline(always)]
            |field| word_at(window, self.field_offsets[field]),
        )
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.len.into()
    }

    /// The byte that the layout has at `offset`, unless that is payload or beyond its end.
    pub(crate) fn fixed_byte(&self, offset: u8) -> Option<u8> {
        let offset = usize::from(offset);
        (self.fixed_mask[offset] != 0).then_some(self.fixed[offset])
    }

    /// Where two layouts part. They parse alike up to there, so both have a fixed byte there.
    pub(crate) fn first_difference(&self, other: &Self) -> Option<u8> {
        self.fixed.iter().zip(&other.fixed).position(|(a, b)| a != b).map(|offset| offset as u8)
    }
}

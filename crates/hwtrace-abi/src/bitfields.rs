//! C bitfields, which a big-endian compiler fills from the top of a word.

use crate::Endian;

/// Moves the fields of `word` to where a little-endian compiler puts them.
///
/// `wide` gives the position and width of each field that has more than one bit.
pub(crate) fn read(endian: Endian, word: u64, wide: &[(u32, u32)]) -> u64 {
    match endian {
        Endian::Little => word,
        Endian::Big => mirror_each(word.reverse_bits(), wide),
    }
}

/// The inverse of [`read`].
pub(crate) fn write(endian: Endian, word: u64, wide: &[(u32, u32)]) -> u64 {
    match endian {
        Endian::Little => word,
        Endian::Big => mirror_each(word, wide).reverse_bits(),
    }
}

/// The same, in either direction, for 32 bits that are all flags.
pub(crate) fn flags(endian: Endian, word: u32) -> u32 {
    match endian {
        Endian::Little => word,
        Endian::Big => word.reverse_bits(),
    }
}

fn mirror_each(word: u64, fields: &[(u32, u32)]) -> u64 {
    fields.iter().fold(word, |word, &(position, width)| {
        let mask = ((1 << width) - 1) << position;
        let mirrored = (word >> position).reverse_bits() >> (64 - width);
        word & !mask | mirrored << position
    })
}

//! The words of instructions, and the fields in them.

/// `count` bits of an instruction, from bit `low` up.
pub(super) fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & ((1 << count) - 1)
}

/// The lowest `count` bits, as a signed number.
pub(super) fn signed(value: u32, count: u32) -> i32 {
    (value << (32 - count)) as i32 >> (32 - count)
}

/// Instructions are little-endian on all these machines, whatever the order of data.
pub(super) fn halfword(code: &[u8]) -> Option<u32> {
    Some(u16::from_le_bytes(*code.first_chunk()?).into())
}

pub(super) fn word(code: &[u8]) -> Option<u32> {
    Some(u32::from_le_bytes(*code.first_chunk()?))
}

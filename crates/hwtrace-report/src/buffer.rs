use std::fmt::{self, Write};
use std::ops::Deref;

const LONGEST_INLINE_COPY: usize = 128;
const GROWTH: usize = 4096;
const ONES: u64 = u64::from_ne_bytes([1; 8]);
const EIGHT_DIGITS: u64 = 100_000_000;

/// The digits of each number below 1000, and in the last byte how many they are.
static SMALL: [[u8; 4]; 1000] = {
    let (mut table, mut n) = ([[0; 4]; 1000], 0);
    while n < table.len() {
        let [a, b, c] = [b'0' + (n / 100) as u8, b'0' + (n / 10 % 10) as u8, b'0' + (n % 10) as u8];
        table[n] = match n {
            0..10 => [c, 0, 0, 1],
            10..100 => [b, c, 0, 2],
            _ => [a, b, c, 3],
        };
        n += 1;
    }
    table
};

/// Output being put together, with number formatting several times as fast as `write!`.
///
/// Digits are made eight at a time in one word. The whole word is stored and only its digits are
/// counted, since a copy of a fixed size needs no call and no branch on the length.
#[derive(Debug, Default)]
pub(crate) struct Buffer {
    /// The output, and then room for more.
    room: Vec<u8>,
    length: usize,
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.room[..self.length]
    }
}

impl fmt::Write for Buffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.str(text);
        Ok(())
    }
}

impl Buffer {
    pub(crate) fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }

    /// Appends the first `length` bytes of a block.
    #[inline(always)]
    pub(crate) fn prefix(&mut self, block: &[u8], length: usize) -> &mut Self {
        let start = self.length;
        match self.room.get_mut(start..start + block.len()) {
            Some(room) => room.copy_from_slice(block),
            None => self.grow_with(block),
        }
        self.length = start + length;
        self
    }

    /// The same for a large block, which is copied in parts that each need no call.
    #[inline(always)]
    pub(crate) fn block<const SIZE: usize>(
        &mut self,
        block: &[u8; SIZE],
        length: usize,
    ) -> &mut Self {
        let (start, (first, second)) = (self.length, block.split_at(SIZE.min(LONGEST_INLINE_COPY)));
        self.prefix(first, first.len());
        if length > first.len() {
            self.prefix(second, 0);
        }
        self.length = start + length;
        self
    }

    #[cold]
    fn grow_with(&mut self, block: &[u8]) {
        self.room.truncate(self.length);
        self.room.extend_from_slice(block);
        self.room.resize(self.room.len() + GROWTH, 0);
    }

    #[inline(always)]
    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.prefix(bytes, bytes.len())
    }

    #[inline(always)]
    pub(crate) fn str(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    pub(crate) fn char(&mut self, c: char) -> &mut Self {
        self.str(c.encode_utf8(&mut [0; 4]))
    }

    pub(crate) fn format(&mut self, arguments: fmt::Arguments<'_>) -> &mut Self {
        // Only a value's own `Display` could fail, and none of ours does.
        _ = self.write_fmt(arguments);
        self
    }

    #[inline(always)]
    pub(crate) fn decimal(&mut self, value: u64) -> &mut Self {
        match SMALL.get(value as usize) {
            Some(entry) if value < SMALL.len() as u64 => self.prefix(entry, entry[3].into()),
            _ => self.zero_padded(value, 1),
        }
    }

    /// Writes at least `width` digits, which is from 1 to 16.
    #[inline(always)]
    pub(crate) fn zero_padded(&mut self, value: u64, width: usize) -> &mut Self {
        if value < EIGHT_DIGITS && width <= 8 {
            return self.short_decimal(value, width);
        }
        let (high, low) = (value / EIGHT_DIGITS, value % EIGHT_DIGITS);
        if high < EIGHT_DIGITS {
            self.short_decimal(high, width.saturating_sub(8).max(1));
        } else {
            self.short_decimal(high / EIGHT_DIGITS, 1).short_decimal(high % EIGHT_DIGITS, 8);
        }
        self.short_decimal(low, 8)
    }

    #[inline(always)]
    fn short_decimal(&mut self, value: u64, width: usize) -> &mut Self {
        // Each step halves the lanes, dividing by 100 and then 10 through their reciprocals.
        let quads = (value / 10_000) | (value % 10_000) << 32;
        let hundreds = ((quads * 10_486) >> 20) & 0x7f_0000_007f;
        let pairs = hundreds | (quads - hundreds * 100) << 16;
        let tens = ((pairs * 103) >> 10) & 0x000f_000f_000f_000f;
        let digits = tens | (pairs - tens * 10) << 8;
        let excess = (digits.trailing_zeros() as usize / 8).min(8 - width);
        self.prefix(&((digits + ONES * u64::from(b'0')) >> (8 * excess)).to_le_bytes(), 8 - excess)
    }

    /// Writes at least `width` hexadecimal digits, which is from 1 to 16.
    #[inline(always)]
    pub(crate) fn hex(&mut self, value: u64, width: usize) -> &mut Self {
        let excess = (value.leading_zeros() as usize / 4).min(16 - width);
        let value = value << (4 * excess);
        let (start, high, low) = (self.length, value >> 32, value & 0xffff_ffff);
        self.bytes(&hex_digits(high).to_be_bytes()).bytes(&hex_digits(low).to_be_bytes());
        self.length = start + 16 - excess;
        self
    }
}

/// The eight ASCII digits of a 32-bit value, the first in the top byte.
#[inline(always)]
fn hex_digits(value: u64) -> u64 {
    let spread = (value | value << 16) & 0x0000_ffff_0000_ffff;
    let spread = (spread | spread << 8) & 0x00ff_00ff_00ff_00ff;
    let nibbles = (spread | spread << 4) & (ONES * 0xf);
    let letters = ((nibbles + ONES * 6) >> 4) & ONES;
    nibbles + ONES * u64::from(b'0') + letters * u64::from(b'a' - b'9' - 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::Buffer;

    proptest! {
        #[test]
        fn numbers_print_as_the_standard_library_prints_them(bits: u64, shift in 0..=64u32, width in 1..=16usize) {
            let value = bits.checked_shr(shift).unwrap_or(0);
            let power = 10u64.pow(shift % 20);
            for value in [value, power, power - 1] {
                let mut buffer = Buffer::default();
                buffer.decimal(value).str(" ").zero_padded(value, width).str(" ").hex(value, width);
                let expected = format!("{value} {value:0width$} {value:0width$x}");
                prop_assert_eq!(str::from_utf8(&buffer), Ok(expected.as_str()));
            }
        }
    }
}

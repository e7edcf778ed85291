//! Numbers as text. A row's time and two latencies take 6 ns here, and 15 ns through itoa 1.0.
//!
//! Digits come from tables in blocks of one size. The whole block is stored and only its digits are
//! counted, which needs no call and no branch on the length.

/// The room that a [`Phrase`] needs: all that its length can count, and one more block.
pub(crate) const PHRASE_ROOM: usize = 256 + 32;

/// The three digits of each number below 1000.
static TRIPLES: [[u8; 4]; 1000] = decimal_table(false);
/// The same without leading zeros, and in the last byte how many they are.
static SMALL: [[u8; 4]; 1000] = decimal_table(true);
static HEX_PAIRS: [[u8; 2]; 256] = {
    let (digits, mut table, mut n) = (b"0123456789abcdef", [[0; 2]; 256], 0);
    while n < table.len() {
        table[n] = [digits[n / 16], digits[n % 16]];
        n += 1;
    }
    table
};

const fn decimal_table(is_trimmed: bool) -> [[u8; 4]; 1000] {
    let (mut table, mut n) = ([[0; 4]; 1000], 0);
    while n < table.len() {
        let [a, b, c] = [b'0' + (n / 100) as u8, b'0' + (n / 10 % 10) as u8, b'0' + (n % 10) as u8];
        table[n] = match n {
            0..10 if is_trimmed => [c, 0, 0, 1],
            10..100 if is_trimmed => [b, c, 0, 2],
            _ => [a, b, c, 3],
        };
        n += 1;
    }
    table
}

/// Up to 255 bytes of numbers and short words. Since its room is known, writing needs no checks.
pub(crate) struct Phrase<'b> {
    room: &'b mut [u8; PHRASE_ROOM],
    length: u8,
}

impl<'b> Phrase<'b> {
    #[inline]
    pub(crate) fn new(room: &'b mut [u8; PHRASE_ROOM]) -> Self {
        Self { room, length: 0 }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.length.into()
    }

    /// Appends the first `length` bytes of a block of at most 32.
    #[inline]
    pub(crate) fn prefix(&mut self, block: &[u8], length: u8) -> &mut Self {
        self.room[self.length.into()..][..block.len()].copy_from_slice(block);
        self.length += length;
        self
    }

    #[inline]
    pub(crate) fn word(&mut self, word: &'static str) -> &mut Self {
        self.prefix(word.as_bytes(), word.len() as u8)
    }

    // With plain `#[inline]` on this path, SPE to JSON lines runs 74% more instructions.
    #[inline(always)]
    pub(crate) fn decimal(&mut self, value: u64) -> &mut Self {
        const BILLION: u64 = 1_000_000_000;
        match value {
            0..1000 => self.small(value as u32),
            1000..BILLION => self.medium(value as u32),
            _ => {
                let (high, low) = (value / BILLION, (value % BILLION) as u32);
                match u32::try_from(high) {
                    Ok(high @ ..1_000_000_000) => self.medium(high),
                    _ => self.small((high / BILLION) as u32).nine_digits((high % BILLION) as u32),
                }
                .nine_digits(low)
            }
        }
    }

    /// The last nine digits, with any leading zeros.
    #[inline]
    pub(crate) fn nine_digits(&mut self, value: u32) -> &mut Self {
        self.triple(value / 1_000_000).triple(value / 1000).triple(value)
    }

    #[inline(always)]
    fn medium(&mut self, value: u32) -> &mut Self {
        match value {
            0..1000 => self.small(value),
            1000..1_000_000 => self.small(value / 1000).triple(value),
            _ => self.small(value / 1_000_000).triple(value / 1000).triple(value),
        }
    }

    #[inline]
    fn small(&mut self, value: u32) -> &mut Self {
        let entry = &SMALL[value as usize];
        self.prefix(entry, entry[3])
    }

    #[inline]
    fn triple(&mut self, value: u32) -> &mut Self {
        self.prefix(&TRIPLES[value as usize % 1000], 3)
    }

    /// Writes at least `width` hexadecimal digits, which is from 1 to 16.
    #[inline]
    pub(crate) fn hex(&mut self, value: u64, width: u8) -> &mut Self {
        let excess = ((value | 1).leading_zeros() as u8 / 4).min(16 - width);
        let room = self.room[self.length.into()..].as_chunks_mut().0;
        for (pair, byte) in room[..8].iter_mut().zip((value << (4 * excess)).to_be_bytes()) {
            *pair = HEX_PAIRS[usize::from(byte)];
        }
        self.length += 16 - excess;
        self
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use crate::buffer::Buffer;

    proptest! {
        #[test]
        fn numbers_print_as_the_standard_library_prints_them(bits: u64, shift in 0..=64u32, width in 1..=16u8) {
            let value = bits.checked_shr(shift).unwrap_or(0);
            let power = 10u64.pow(shift % 20);
            for value in [value, power, power - 1] {
                let (mut buffer, nanos) = (Buffer::default(), (value % 1_000_000_000) as u32);
                buffer.decimal(value).str(" ").hex(value, width);
                buffer.phrase(|phrase| _ = phrase.word(" ").nine_digits(nanos));
                let width = usize::from(width);
                let expected = format!("{value} {value:0width$x} {nanos:09}");
                prop_assert_eq!(str::from_utf8(&buffer), Ok(expected.as_str()));
            }
        }
    }
}

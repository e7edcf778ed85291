//! Scanning for the line-based formats.

use std::ops::Range;

/// The rest of one line. It tracks its position, so that names need not be copied.
pub(crate) struct Line<'a> {
    rest: &'a [u8],
    end: usize,
}

/// Lines end in CR or LF, so an empty one lies within each CRLF.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    let mut start = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]).map(move |newline| {
        let rest = text[start..newline].trim_ascii_end();
        let line = Line { rest, end: start + rest.len() };
        start = newline + 1;
        line
    })
}

impl<'a> Line<'a> {
    pub(crate) fn peek<const N: usize>(&self) -> Option<&'a [u8; N]> {
        self.rest.first_chunk()
    }

    pub(crate) fn skip(&mut self, count: usize) {
        self.rest = &self.rest[count..];
    }

    /// Takes the next word, which is empty at the end of the line.
    pub(crate) fn word(&mut self) -> &'a [u8] {
        let rest = self.rest.trim_ascii_start();
        let blank = (!rest.is_empty()).then(|| memchr::memchr2(b' ', b'\t', rest));
        let length = blank.flatten().unwrap_or(rest.len());
        self.rest = &rest[length..];
        &rest[..length]
    }

    /// Takes the next word, and returns its position in the whole text.
    pub(crate) fn word_range(&mut self) -> Range<usize> {
        let start = self.rest_range().start;
        start..start + self.word().len()
    }

    /// The position in the whole text of all remaining words.
    pub(crate) fn rest_range(&self) -> Range<usize> {
        self.end - self.rest.trim_ascii_start().len()..self.end
    }
}

/// Parses a hexadecimal number, with or without `0x`.
pub(crate) fn hex_number(word: &[u8]) -> Option<u64> {
    let ([b'0', b'x' | b'X', digits @ ..] | digits) = word;
    let add_digit = |number: u64, &digit: &u8| {
        Some(number.checked_mul(16)? | u64::from(char::from(digit).to_digit(16)?))
    };
    digits.iter().try_fold(0, add_digit).filter(|_| !digits.is_empty())
}

/// Parses exactly 16 hexadecimal digits, with no branch for each.
pub(crate) fn hex_u64(digits: &[u8; 16]) -> Option<u64> {
    const VALUES: [u8; 256] = {
        let (mut values, mut value) = ([u8::MAX; 256], 0);
        while value < 16 {
            values[b"0123456789abcdef"[value] as usize] = value as u8;
            values[b"0123456789ABCDEF"[value] as usize] = value as u8;
            value += 1;
        }
        values
    };
    let (mut number, mut all) = (0, 0);
    for value in digits.iter().map(|&digit| VALUES[usize::from(digit)]) {
        (number, all) = (number << 4 | u64::from(value), all | value);
    }
    (all < 16).then_some(number)
}

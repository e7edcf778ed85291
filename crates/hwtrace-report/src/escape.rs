//! Keeps untrusted names from being anything but text.

use std::borrow::Cow;
use std::fmt;

use crate::buffer::Buffer;

/// Controls, and the marks that break a line or reverse the text around them.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The same as [`Printable`], for text, and without a copy where there is nothing to escape.
pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if is_plain(text) {
        return text.into();
    }
    let escape =
        |c: char| if is_unprintable(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

/// Whether it is all visible ASCII and spaces. Having no early exit, this compiles to vectors.
fn is_plain(text: &str) -> bool {
    text.bytes().fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte))
}

/// Displays a value with escapes such as `\n` and `\u{1b}` in place of control characters.
#[derive(Clone, Copy, Debug)]
pub struct Printable<T>(pub T);

impl<T: fmt::Display> fmt::Display for Printable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&printable(&self.0.to_string()))
    }
}

impl Buffer {
    pub(crate) fn json_string(&mut self, text: &str) {
        if is_plain(text) && !text.contains('"') && !text.contains('\\') {
            self.str("\"").str(text).str("\"");
            return;
        }
        self.str("\"");
        for c in text.chars() {
            match c {
                '"' | '\\' => self.str("\\").char(c),
                _ if is_unprintable(c) => self.format(format_args!("\\u{:04x}", u32::from(c))),
                _ => self.char(c),
            };
        }
        self.str("\"");
    }

    /// A name that a spreadsheet would run as a formula gets an apostrophe before it.
    pub(crate) fn csv_field(&mut self, text: &str) {
        let text = printable(text);
        let quote = if text.contains([',', '"']) { "\"" } else { "" };
        let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        self.str(quote).str(guard).str(&text.replace('"', "\"\"")).str(quote);
    }
}

//! Keeps untrusted names from being anything but text.

use std::fmt::{self, Write};

use crate::buffer::Buffer;

/// Controls, and the marks that break a line or reverse the text around them.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Displays a value with escapes such as `\n` and `\u{1b}` in place of control characters.
#[derive(Clone, Copy, Debug)]
pub struct Printable<T>(pub T);

impl<T: fmt::Display> fmt::Display for Printable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        for c in self.0.to_string().chars() {
            match is_unprintable(c) {
                true => write!(text, "{}", c.escape_default())?,
                false => text.push(c),
            }
        }
        f.pad(&text)
    }
}

impl Buffer {
    pub(crate) fn json_string(&mut self, text: &str) {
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
        let text = Printable(text).to_string();
        let quote = if text.contains([',', '"']) { "\"" } else { "" };
        let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        self.str(quote).str(guard).str(&text.replace('"', "\"\"")).str(quote);
    }
}

//! How JSON lines and CSV write a field.

use crate::buffer::Buffer;

const MOST_SKIPPED: usize = 48;

/// The punctuation of a format. A `word` is one of ours, and needs no escaping.
pub(super) trait Syntax {
    /// Whether fields carry their keys, and so may come in any order.
    const IS_KEYED: bool;
    const QUOTE: &str;
    const LIST: [&str; 3];
    const OPEN: &str;
    const CLOSE: &str;

    fn key(out: &mut Buffer, key: &str);
    fn skip(out: &mut Buffer, columns: usize);
    fn escaped(out: &mut Buffer, text: &str);
    fn json(out: &mut Buffer, write: impl FnOnce(&mut Buffer));

    #[inline(always)]
    fn field<T>(out: &mut Buffer, key: &str, value: Option<T>, write: impl FnOnce(&mut Buffer, T)) {
        match value {
            Some(value) => {
                Self::key(out, key);
                write(out, value);
            }
            None => Self::skip(out, 1),
        }
    }

    #[inline(always)]
    fn number(out: &mut Buffer, key: &str, value: Option<impl Into<u64>>) {
        Self::field(
            out,
            key,
            value,
            #[inline(always)]
            |out, value| _ = out.decimal(value.into()),
        );
    }

    #[inline(always)]
    fn address(out: &mut Buffer, key: &str, value: Option<u64>) {
        Self::field(
            out,
            key,
            value,
            #[inline(always)]
            |out, value| _ = out.str(Self::QUOTE).str("0x").hex(value, 1).str(Self::QUOTE),
        );
    }

    #[inline(always)]
    fn word(out: &mut Buffer, key: &str, word: Option<&str>) {
        Self::field(out, key, word, |out, word| {
            _ = out.str(Self::QUOTE).str(word).str(Self::QUOTE)
        });
    }

    fn words(out: &mut Buffer, key: &str, words: Option<impl Iterator<Item = &'static str>>) {
        let [open, separator, close] = Self::LIST;
        Self::field(out, key, words, |out, words| {
            let words: Vec<_> =
                words.map(|word| [Self::QUOTE, word, Self::QUOTE].concat()).collect();
            out.str(open).str(&words.join(separator)).str(close);
        });
    }

    /// A field that is JSON in any format. `write` writes that JSON.
    fn nested<T>(
        out: &mut Buffer,
        key: &str,
        value: Option<T>,
        write: impl FnOnce(&mut Buffer, T),
    ) {
        Self::field(out, key, value, |out, value| Self::json(out, |out| write(out, value)));
    }

    fn name(out: &mut Buffer, key: &str, name: Option<&str>) {
        Self::field(out, key, name, Self::escaped);
    }
}

#[derive(Clone)]
pub(super) struct Json;

impl Syntax for Json {
    const IS_KEYED: bool = true;
    const QUOTE: &str = "\"";
    const LIST: [&str; 3] = ["[", ",", "]"];
    const OPEN: &str = "{\"kind\":";
    const CLOSE: &str = "}\n";

    #[inline(always)]
    fn key(out: &mut Buffer, key: &str) {
        out.str(",\"").str(key).str("\":");
    }

    #[inline(always)]
    fn skip(_: &mut Buffer, _: usize) {}

    fn escaped(out: &mut Buffer, text: &str) {
        out.json_string(text);
    }

    fn json(out: &mut Buffer, write: impl FnOnce(&mut Buffer)) {
        write(out);
    }
}

#[derive(Clone)]
pub(super) struct Csv;

impl Syntax for Csv {
    const IS_KEYED: bool = false;
    const QUOTE: &str = "";
    const LIST: [&str; 3] = ["", " ", ""];
    const OPEN: &str = "";
    const CLOSE: &str = "\n";

    #[inline(always)]
    fn key(out: &mut Buffer, _: &str) {
        out.str(",");
    }

    #[inline(always)]
    fn skip(out: &mut Buffer, columns: usize) {
        out.prefix(&[b','; MOST_SKIPPED], columns);
    }

    fn escaped(out: &mut Buffer, text: &str) {
        out.csv_field(text);
    }

    fn json(out: &mut Buffer, write: impl FnOnce(&mut Buffer)) {
        let mut json = Buffer::default();
        write(&mut json);
        out.csv_field(&String::from_utf8_lossy(&json));
    }
}

//! Rows as JSON lines and as CSV.

use std::mem;

use hwtrace::{Batch, Branch, Branches, Row, Stacks};

use super::formatter::Formatter;
use crate::buffer::Buffer;
use crate::keys::{Key, Reader, Style, Type, Visitor};
use crate::memo::{MEMO_BYTES, Prefix};
use crate::nested::list;

const COMMAS: [u8; Key::CSV.len()] = [b','; Key::CSV.len()];

pub(super) type Json<'r> = Keyed<'r, true>;
pub(super) type Csv<'r> = Keyed<'r, false>;

#[derive(Clone)]
pub(super) struct Keyed<'r, const IS_JSON: bool> {
    reader: Reader<'r, 128, 208>,
    lines: Lines<IS_JSON>,
}

#[derive(Clone, Default)]
struct Lines<const IS_JSON: bool> {
    text: Buffer,
    /// The CSV column that the text has come to.
    column: usize,
    /// It is told with the rest of its place, but its CSV column comes much later.
    dso_offset: Option<u64>,
    prefix: Prefix<128>,
}

impl<'r, const IS_JSON: bool> Keyed<'r, IS_JSON> {
    pub(super) fn new(style: Style<'r>) -> Self {
        Self { reader: Reader::new(style, MEMO_BYTES), lines: Lines::default() }
    }
}

impl<'r, const IS_JSON: bool> Formatter<'r> for Keyed<'r, IS_JSON> {
    fn prefetch(&mut self, batch: &Batch<'_>) {
        self.reader.prefetch(batch);
    }

    fn branches(&mut self, branches: &Branches<'_>, out: &mut Buffer) {
        mem::swap(&mut self.lines.text, out);
        self.reader.branches(branches, &mut self.lines);
        mem::swap(&mut self.lines.text, out);
    }

    // With plain `#[inline]` on this path, SPE to JSON lines runs 74% more instructions.
    #[inline(always)]
    fn row(&mut self, row: &Row, stacks: &mut Stacks<'r>, out: &mut Buffer) {
        mem::swap(&mut self.lines.text, out);
        self.reader.row(row, stacks, &mut self.lines);
        mem::swap(&mut self.lines.text, out);
    }
}

impl<const IS_JSON: bool> AsMut<Buffer> for Lines<IS_JSON> {
    #[inline]
    fn as_mut(&mut self) -> &mut Buffer {
        &mut self.text
    }
}

impl<const IS_JSON: bool> Lines<IS_JSON> {
    const QUOTE: &'static str = if IS_JSON { "\"" } else { "" };

    /// Writes the columns from one key to another. Once inlined, all counts of commas are constants.
    #[inline(always)]
    fn columns(&mut self, [first, last]: [Key; 2], write: impl FnOnce(&mut Self)) {
        if IS_JSON {
            return write(self);
        }
        if first as usize > Key::DsoOffset as usize && self.dso_offset.is_some() {
            self.write_dso_offset();
        }
        match first as usize - self.column {
            commas @ ..=8 => self.text.prefix(&COMMAS[..8], commas),
            commas => self.text.prefix(&COMMAS, commas),
        };
        self.column = first as usize;
        write(self);
        self.column = last as usize;
    }

    #[inline(never)]
    fn write_dso_offset(&mut self) {
        let offset = self.dso_offset.take();
        self.field(Key::DsoOffset, offset, |out, offset| _ = out.str("0x").hex(offset, 1));
    }

    #[inline(always)]
    fn field<T>(&mut self, key: Key, value: Option<T>, write: impl FnOnce(&mut Buffer, T)) {
        self.columns(
            [key; 2],
            #[inline(always)]
            |lines| {
                let Some(value) = value else { return };
                if IS_JSON {
                    let start = if key == Key::Kind { "{\"" } else { ",\"" };
                    lines.text.str(start).str(key.name()).str("\":");
                }
                write(&mut lines.text, value);
            },
        );
    }
}

impl<const IS_JSON: bool> Visitor for Lines<IS_JSON> {
    const IS_TEXT: bool = true;

    #[inline(always)]
    fn append_cached(&mut self, keys: [Key; 2], append: impl FnOnce(&mut Self)) {
        self.columns(keys, append);
        if !IS_JSON && keys[0] == Key::Ip {
            let Some(&[offset @ .., is_known]) = self.text.last_chunk::<9>() else { return };
            self.dso_offset = (is_known != 0).then_some(u64::from_le_bytes(offset));
            self.text.truncate(self.text.len() - 9);
        }
    }

    fn encode_for_cache(&mut self, [first, last]: [Key; 2], visit: impl FnOnce(&mut Self)) {
        visit(self);
        self.columns([last; 2], |_| ());
        if !IS_JSON && first == Key::Ip {
            // Kept with the text, it needs no search of its own, which took a third of SPE's time.
            let offset = self.dso_offset.take();
            self.text.bytes(&offset.unwrap_or(0).to_le_bytes()).bytes(&[offset.is_some().into()]);
        }
    }

    #[inline(always)]
    fn number(&mut self, key: Key, value: Option<impl Into<u64>>) {
        if !IS_JSON && key == Key::DsoOffset {
            self.dso_offset = value.map(Into::into);
            return;
        }
        self.field(
            key,
            value,
            #[inline(always)]
            |out, value| match key.value_type() {
                Type::Address => {
                    out.str(Self::QUOTE).str("0x").hex(value.into(), 1).str(Self::QUOTE);
                }
                _ => _ = out.decimal(value.into()),
            },
        );
    }

    fn flag(&mut self, key: Key, value: bool) {
        self.field(key, value.then_some("true"), |out, word| _ = out.str(word));
    }

    #[inline(always)]
    fn word(&mut self, key: Key, word: Option<&'static str>) {
        self.field(
            key,
            word,
            #[inline(always)]
            |out, word| _ = out.str(Self::QUOTE).str(word).str(Self::QUOTE),
        );
    }

    fn name(&mut self, key: Key, name: Option<&str>) {
        self.field(key, name, if IS_JSON { Buffer::json_string } else { Buffer::csv_field });
    }

    fn words(&mut self, key: Key, words: Option<impl Iterator<Item = &'static str>>) {
        let (brackets, separator) = if IS_JSON { (["[", "]"], "\",") } else { (["", ""], " ") };
        self.field(key, words, |out, words| {
            list(out, brackets, words, |out, it| _ = out.str(Self::QUOTE).str(it).str(separator));
        });
    }

    fn json<T>(&mut self, key: Key, value: Option<T>, write: impl FnOnce(&mut Buffer, T)) {
        self.field(key, value, |out, value| {
            let start = out.len();
            write(out, value);
            if !IS_JSON {
                let json = String::from_utf8_lossy(&out[start..]).into_owned();
                out.truncate(start);
                out.csv_field(&json);
            }
        });
    }

    #[inline]
    fn end_row(&mut self) {
        self.columns([Key::CSV[Key::CSV.len() - 1]; 2], |_| ());
        self.text.str(if IS_JSON { "}\n" } else { "\n" });
        self.column = 0;
    }

    #[inline(always)]
    fn run(
        &mut self,
        branches: &Branches<'_>,
        open: impl FnOnce(&mut Self),
        mut visit: impl FnMut(&mut Self, Branch<'_>),
    ) {
        let start = self.text.len();
        open(self);
        self.prefix.set(|prefix| _ = prefix.bytes(&self.text[start..]));
        self.text.truncate(start);
        for branch in branches.iter() {
            self.prefix.write(&mut self.text);
            self.column = Key::Comm as usize;
            visit(self, branch);
        }
    }
}

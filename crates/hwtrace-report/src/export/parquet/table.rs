//! Fills a window's columns from its rows.

use std::sync::Arc;

use hwtrace::{Branch, Branches, StackFrame};
use parquet::basic::Encoding;
use parquet::errors::Result;

use super::dictionary::Dictionaries;
use super::encoding::plain_string;
use super::page::{Cell, Column, NULL, Page, PageEncoder, encoding};
use crate::buffer::Buffer;
use crate::call_names;
use crate::keys::{Key, Style, Type, Visitor};
use crate::memo::{self, MEMO_BYTES, Memo};

/// A kept cell is its key's number and its own four bytes. This bit of the first marks a list's item.
const ITEM: u8 = 0x80;
const _: () = assert!(Key::ALL.len() <= ITEM as usize);

/// A number of some key, or one of its words, which being static is told by its address and length.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Value(u64, u64);

impl memo::Key for Value {}

/// The cells of values and of frames' functions, which spare threads the dictionaries' locks.
#[derive(Clone)]
pub(super) struct Codes {
    values: Memo<Value, 4>,
    frames: Memo<StackFrame, 16>,
}

impl Codes {
    pub(super) fn new() -> Self {
        Self { values: Memo::new(MEMO_BYTES / 4), frames: Memo::new(MEMO_BYTES / 2) }
    }
}

pub(super) struct Table<'r> {
    columns: [Column; Key::ALL.len()],
    rows: usize,
    row: usize,
    dictionaries: Arc<Dictionaries>,
    codes: Codes,
    style: Style<'r>,
    /// The cells of some shared keys, and whether cells now go there.
    kept: Buffer,
    is_keeping: bool,
    scratch: Buffer,
}

impl<'r> Table<'r> {
    pub(super) fn new(style: Style<'r>, dictionaries: Arc<Dictionaries>, codes: Codes) -> Self {
        let columns = std::array::from_fn(|_| Column::default());
        let (rows, row, kept, is_keeping, scratch) = Default::default();
        Self { columns, rows, row, dictionaries, codes, style, kept, is_keeping, scratch }
    }

    pub(super) fn begin(&mut self, rows: usize) {
        (self.row, self.rows) = (0, rows);
    }

    /// Ends the window. Gives its pages in the schema's order, with none for a column of nulls.
    pub(super) fn pages(&mut self, page_encoder: &mut PageEncoder) -> Result<Vec<Option<Page>>> {
        let page = |&key: &Key| {
            let column = &mut self.columns[key as usize];
            let has_values = !column.cells.is_empty();
            has_values.then(|| page_encoder.page(key, column, &self.dictionaries)).transpose()
        };
        Key::PARQUET.iter().map(page).collect()
    }

    /// Gives this row's value to the next rows, so that `count` rows have it.
    pub(super) fn repeat(&mut self, key: Key, count: usize) {
        let cells = self.columns[key as usize].cells.get_mut(self.row..self.row + count);
        if let Some([first, rest @ ..]) = cells {
            rest.fill(*first);
        }
    }

    // With plain `#[inline]` on this path, SPE to Parquet runs 15% more instructions.
    #[inline(always)]
    fn set(&mut self, tag: u8, cell: Cell) {
        if self.is_keeping {
            self.kept.bytes(&[tag]).bytes(&cell.to_le_bytes());
        } else {
            put(&mut self.columns, (self.row, self.rows), tag, cell);
        }
    }

    #[inline(always)]
    fn cell(&mut self, value: Value, code: impl FnOnce(&Dictionaries) -> u32) -> Cell {
        let make = |_, out: &mut Buffer| _ = out.bytes(&code(&self.dictionaries).to_le_bytes());
        self.scratch.truncate(0);
        self.codes.values.write(value, &mut self.scratch, make);
        self.scratch.first_chunk().map_or(NULL, |&code| 1 + u32::from_le_bytes(code))
    }

    #[inline(always)]
    fn word_cell(&mut self, key: Key, word: &'static str) -> Cell {
        let value = Value((word.len() as u64) << 8 | key as u64, word.as_ptr().addr() as u64);
        self.cell(value, |dictionaries| string_code(dictionaries, key, word))
    }
}

#[inline(always)]
fn put(columns: &mut [Column], (row, rows): (usize, usize), tag: u8, cell: Cell) {
    match columns.get_mut(usize::from(tag)).and_then(|column| column.cells.get_mut(row)) {
        Some(place) => *place = cell,
        None => put_other(&mut columns[usize::from(tag & !ITEM)], (row, rows), tag, cell),
    }
}

/// Puts an item, or a column's first cell.
#[inline(never)]
fn put_other(column: &mut Column, (row, rows): (usize, usize), tag: u8, cell: Cell) {
    if tag & ITEM != 0 {
        return column.items.push(cell);
    }
    column.cells.reserve_exact(rows);
    column.cells.resize(rows, NULL);
    column.cells[row] = cell;
}

fn string_code(dictionaries: &Dictionaries, key: Key, string: &str) -> u32 {
    let mut plain = Vec::with_capacity(4 + string.len());
    plain_string(string, &mut plain);
    dictionaries.code(key, &plain)
}

impl AsMut<Buffer> for Table<'_> {
    #[inline]
    fn as_mut(&mut self) -> &mut Buffer {
        &mut self.kept
    }
}

impl Visitor for Table<'_> {
    const IS_TEXT: bool = false;

    #[inline(always)]
    fn append_cached(&mut self, _: [Key; 2], append: impl FnOnce(&mut Self)) {
        self.kept.truncate(0);
        append(self);
        let row = (self.row, self.rows);
        for &[tag, ref cell @ ..] in self.kept.as_chunks::<5>().0 {
            put(&mut self.columns, row, tag, Cell::from_le_bytes(*cell));
        }
    }

    fn encode_for_cache(&mut self, _: [Key; 2], visit: impl FnOnce(&mut Self)) {
        self.is_keeping = true;
        visit(self);
        self.is_keeping = false;
    }

    #[inline(always)]
    fn number(&mut self, key: Key, value: Option<impl Into<u64>>) {
        let fits = |&value: &u64| key.value_type() != Type::Number || i64::try_from(value).is_ok();
        let Some(value) = value.map(Into::into).filter(fits) else { return };
        let code = |dictionaries: &Dictionaries| dictionaries.code(key, &value.to_le_bytes());
        let cell = match encoding(key) {
            Encoding::RLE_DICTIONARY if self.is_keeping => 1 + code(&self.dictionaries),
            Encoding::RLE_DICTIONARY => self.cell(Value(key as u64, value), code),
            _ => {
                debug_assert!(!self.is_keeping, "an index holds for one window");
                let numbers = &mut self.columns[key as usize].numbers;
                numbers.push(value);
                numbers.len() as Cell
            }
        };
        self.set(key as u8, cell);
    }

    fn flag(&mut self, key: Key, value: bool) {
        self.set(key as u8, 1 + Cell::from(value));
    }

    #[inline]
    fn word(&mut self, key: Key, word: Option<&'static str>) {
        let Some(word) = word else { return };
        let cell = self.word_cell(key, word);
        self.set(key as u8, cell);
    }

    fn name(&mut self, key: Key, name: Option<&str>) {
        let Some(name) = name else { return };
        self.set(key as u8, 1 + string_code(&self.dictionaries, key, name));
    }

    fn words(&mut self, key: Key, words: Option<impl Iterator<Item = &'static str>>) {
        let (Some(words), mut count) = (words, 0) else { return };
        for word in words {
            let cell = self.word_cell(key, word);
            self.set(key as u8 | ITEM, cell);
            count += 1;
        }
        self.set(key as u8, 1 + count);
    }

    fn json<T>(&mut self, key: Key, value: Option<T>, write: impl FnOnce(&mut Buffer, T)) {
        let Some(value) = value else { return };
        self.scratch.truncate(0);
        write(&mut self.scratch, value);
        let strings = &mut self.columns[key as usize].strings;
        plain_string(&String::from_utf8_lossy(&self.scratch), strings);
        self.set(key as u8, 1);
    }

    fn functions(&mut self, frames: &[StackFrame]) {
        self.scratch.truncate(0);
        for &frame in frames {
            self.codes.frames.write(frame, &mut self.scratch, |frame, out| {
                for name in call_names::of_frame(self.style.recording, frame, self.style.inlined) {
                    let code = string_code(&self.dictionaries, Key::Stack, &name);
                    out.bytes(&(1 + code).to_le_bytes());
                }
            });
        }
        let cells = self.scratch.as_chunks().0.iter().map(|&cell| Cell::from_le_bytes(cell));
        let count = cells.len() as Cell;
        self.columns[Key::Stack as usize].items.extend(cells);
        self.set(Key::Stack as u8, 1 + count);
    }

    #[inline]
    fn end_row(&mut self) {
        self.row += 1;
    }

    #[inline(always)]
    fn run(
        &mut self,
        branches: &Branches<'_>,
        open: impl FnOnce(&mut Self),
        mut visit: impl FnMut(&mut Self, Branch<'_>),
    ) {
        open(self);
        for &key in &Key::ALL[..=Key::Comm as usize] {
            self.repeat(key, branches.iter().len());
        }
        for branch in branches.iter() {
            visit(self, branch);
        }
    }
}

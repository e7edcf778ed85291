//! Turns a column of one window into a data page.

use parquet::basic::Encoding;
use parquet::column::page::{self, CompressedPage};
use parquet::errors::Result;

use super::dictionary::{Dictionaries, Dictionary};
use super::encoding::{bit_pack, delta, hybrid, run, width};
use crate::keys::{Key, Type};

/// The definition levels of a list.
const NO_LIST: u32 = 0;
const EMPTY_LIST: u32 = 1;
const ITEM: u32 = 2;

/// What a row has in a column: one more than a code, a flag, a list's length or an index of `numbers`.
pub(super) type Cell = u32;
pub(super) const NULL: Cell = 0;

/// One key's values in one window.
#[derive(Default)]
pub(super) struct Column {
    /// One for each row, or none while all are null.
    pub(super) cells: Vec<Cell>,
    /// The cells of all lists' items.
    pub(super) items: Vec<Cell>,
    /// The values that are in no dictionary. Strings are already encoded.
    pub(super) numbers: Vec<u64>,
    pub(super) strings: Vec<u8>,
}

pub(super) struct Page {
    pub(super) compressed: CompressedPage,
    pub(super) nulls: usize,
    /// The least and the greatest number.
    pub(super) range: Option<(u64, u64)>,
}

#[inline]
pub(super) fn encoding(key: Key) -> Encoding {
    match (key, key.value_type()) {
        // These change by small steps, and the next seldom repeat.
        (Key::Time | Key::Counter | Key::Period, _) => Encoding::DELTA_BINARY_PACKED,
        (Key::Addr | Key::PhysAddr | Key::FileOffset | Key::Payload, _) => Encoding::PLAIN,
        (_, Type::Json | Type::Flag) => Encoding::PLAIN,
        _ => Encoding::RLE_DICTIONARY,
    }
}

/// Keeps its memory from page to page.
pub(super) struct PageEncoder {
    bytes: Vec<u8>,
    repetitions: Vec<u32>,
    definitions: Vec<u32>,
    snappy: snap::raw::Encoder,
}

impl PageEncoder {
    pub(super) fn new() -> Self {
        let (bytes, repetitions, definitions) = Default::default();
        Self { bytes, repetitions, definitions, snappy: snap::raw::Encoder::new() }
    }

    /// Encodes a column, and leaves it empty.
    pub(super) fn page(
        &mut self,
        key: Key,
        column: &mut Column,
        dictionaries: &Dictionaries,
    ) -> Result<Page> {
        let Column { cells, items, numbers, strings } = column;
        let (count, values) = match key.value_type() {
            Type::List => (self.list_levels(cells), &mut *items),
            _ => (self.levels(cells), &mut *cells),
        };
        values.iter_mut().for_each(|cell| *cell -= 1);
        let (all, any) = values.iter().fold((!0, 0), |(all, any), it| (all & it, any | it));
        let (out, number) = (&mut self.bytes, |index: u32| numbers[index as usize]);
        let mut range = numbers.iter().copied().min().zip(numbers.iter().copied().max());
        match (encoding(key), key.value_type()) {
            (Encoding::RLE_DICTIONARY, value_type) => {
                let width = width(u64::from(any | 1));
                out.push(width as u8);
                hybrid(values, width, out);
                if !matches!(value_type, Type::String | Type::List) {
                    range =
                        dictionaries.of(key).range(if all == any { &values[..1] } else { values });
                }
            }
            (Encoding::DELTA_BINARY_PACKED, _) => delta(values, number, out),
            (_, Type::Flag) => {
                bit_pack(values, 1, out);
                range = Some((all.into(), any.into()));
            }
            (_, Type::Json) => out.append(strings),
            _ => values.iter().for_each(|&index| out.extend(number(index).to_le_bytes())),
        }
        let nulls = count - values.len();
        cells.clear();
        items.clear();
        numbers.clear();
        Ok(Page { compressed: self.data_page(key, count)?, nulls, range })
    }

    pub(super) fn nulls(&mut self, key: Key, count: usize) -> Result<Page> {
        let out = &mut self.bytes;
        if key.value_type() == Type::List {
            with_length(out, |out| run(0, count, 1, out));
        }
        with_length(out, |out| run(0, count, 1, out));
        match encoding(key) {
            Encoding::RLE_DICTIONARY => out.push(1),
            Encoding::DELTA_BINARY_PACKED => delta(&[], u64::from, out),
            _ => {}
        }
        Ok(Page { compressed: self.data_page(key, count)?, nulls: count, range: None })
    }

    pub(super) fn dictionary(&mut self, dictionary: &Dictionary) -> Result<CompressedPage> {
        let page = page::Page::DictionaryPage {
            buf: self.snappy.compress_vec(&dictionary.plain)?.into(),
            num_values: dictionary.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        Ok(CompressedPage::new(page, dictionary.plain.len()))
    }

    /// Writes which cells are null, and drops those. Gives the number of levels.
    fn levels(&mut self, cells: &mut Vec<Cell>) -> usize {
        let count = cells.len();
        if !cells.contains(&NULL) {
            with_length(&mut self.bytes, |out| run(1, count, 1, out));
            return count;
        }
        self.definitions.clear();
        self.definitions.extend(cells.iter().map(|&cell| u32::from(cell != NULL)));
        with_length(&mut self.bytes, |out| hybrid(&self.definitions, 1, out));
        // Nulls come by chance, so `retain` would often mispredict.
        let mut kept = 0;
        for index in 0..count {
            let cell = cells[index];
            cells[kept] = cell;
            kept += usize::from(cell != NULL);
        }
        cells.truncate(kept);
        count
    }

    /// Writes where lists start, and which are null or empty. Gives the number of levels.
    fn list_levels(&mut self, cells: &[Cell]) -> usize {
        let Self { bytes, repetitions, definitions, .. } = self;
        repetitions.clear();
        definitions.clear();
        for &cell in cells {
            match cell.checked_sub(1) {
                None => definitions.push(NO_LIST),
                Some(0) => definitions.push(EMPTY_LIST),
                Some(length) => definitions.resize(definitions.len() + length as usize, ITEM),
            }
            repetitions.push(0);
            repetitions.resize(definitions.len(), 1);
        }
        with_length(bytes, |out| hybrid(repetitions, 1, out));
        with_length(bytes, |out| hybrid(definitions, 2, out));
        definitions.len()
    }

    fn data_page(&mut self, key: Key, count: usize) -> Result<CompressedPage> {
        let (buf, size) = (self.snappy.compress_vec(&self.bytes), self.bytes.len());
        self.bytes.clear();
        let page = page::Page::DataPage {
            buf: buf?.into(),
            num_values: count as u32,
            encoding: encoding(key),
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        Ok(CompressedPage::new(page, size))
    }
}

/// Levels come after their length in bytes.
fn with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([0; 4]);
    write(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

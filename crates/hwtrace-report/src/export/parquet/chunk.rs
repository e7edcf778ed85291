//! One column of one row group, being encoded.

use parquet::column::writer::{ColumnWriter, get_typed_column_writer_mut};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, Int64Type};
use parquet::errors::Result;
use rustc_hash::FxHashMap;

use super::batch::Batch;
use super::columns::Values;

/// Parquet's definition levels for a list.
const NO_LIST: i16 = 0;
const EMPTY_LIST: i16 = 1;
const ITEM: i16 = 2;

pub(super) struct Chunk<'w> {
    values: Values,
    pub(super) writer: ColumnWriter<'w>,
    /// How many values it has been given.
    count: u64,
    written: u64,
}

impl<'w> Chunk<'w> {
    pub(super) fn new(values: Values, writer: ColumnWriter<'w>) -> Self {
        Self { values, writer, count: 0, written: 0 }
    }

    /// Roughly its size. Pages that use a dictionary are not written until that is whole.
    pub(super) fn bytes(&self) -> u64 {
        self.count + self.written
    }

    pub(super) fn write(&mut self, batch: &Batch<'_>) -> Result<()> {
        let entries = batch.entries.iter();
        match self.values {
            Values::Number(field) => {
                self.optional::<Int64Type>(entries.map(|it| field(batch, it)?.try_into().ok()))
            }
            Values::Bits(field) => {
                self.optional::<Int64Type>(entries.map(|it| Some(field(batch, it)?.cast_signed())))
            }
            Values::Flag(field) => self.optional::<BoolType>(entries.map(|it| field(batch, it))),
            Values::Text(field) => {
                let mut copies = Copies::default();
                self.optional::<ByteArrayType>(entries.map(|it| Some(copies.of(field(batch, it)?))))
            }
            Values::List(field) => {
                let (mut items, mut levels, mut repeats) = (Vec::new(), Vec::new(), Vec::new());
                for entry in entries {
                    let start = items.len();
                    let absence = field(batch, entry, &mut items).map_or(NO_LIST, |()| EMPTY_LIST);
                    let count = items.len() - start;
                    levels.resize(
                        levels.len() + count.max(1),
                        if count > 0 { ITEM } else { absence },
                    );
                    repeats.push(0);
                    repeats.resize(levels.len(), 1);
                }
                let mut copies = Copies::default();
                let items = Vec::from_iter(items.into_iter().map(|item| copies.of(item)));
                self.append::<ByteArrayType>(&items, &levels, Some(&repeats))
            }
        }
    }

    fn optional<T: DataType>(
        &mut self,
        values: impl ExactSizeIterator<Item = Option<T::T>>,
    ) -> Result<()> {
        let (mut known, mut levels) = (Vec::with_capacity(values.len()), vec![0; values.len()]);
        for (value, level) in values.zip(&mut levels) {
            if let Some(value) = value {
                known.push(value);
                *level = 1;
            }
        }
        self.append::<T>(&known, &levels, None)
    }

    fn append<T: DataType>(
        &mut self,
        values: &[T::T],
        levels: &[i16],
        repeats: Option<&[i16]>,
    ) -> Result<()> {
        let writer = get_typed_column_writer_mut::<T>(&mut self.writer);
        self.count += writer.write_batch(values, Some(levels), repeats)? as u64;
        self.written = writer.get_total_bytes_written();
        Ok(())
    }
}

/// Copies each name once. Its address tells it from the others, for as long as all are borrowed.
#[derive(Default)]
struct Copies(FxHashMap<*const str, ByteArray>);

impl Copies {
    #[inline]
    fn of(&mut self, text: &str) -> ByteArray {
        self.0.entry(text).or_insert_with(|| text.into()).clone()
    }
}

//! One column of one row group, being encoded.

use parquet::column::writer::{ColumnWriter, get_typed_column_writer_mut as typed};
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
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
    count: usize,
}

impl<'w> Chunk<'w> {
    pub(super) fn new(values: Values, writer: ColumnWriter<'w>) -> Self {
        Self { values, writer, count: 0 }
    }

    /// Roughly its size. Pages that use a dictionary are not written until that is whole.
    pub(super) fn bytes(&self) -> u64 {
        self.count as u64
            + match &self.writer {
                ColumnWriter::Int64ColumnWriter(writer) => writer.get_total_bytes_written(),
                ColumnWriter::ByteArrayColumnWriter(writer) => writer.get_total_bytes_written(),
                _ => 0,
            }
    }

    pub(super) fn write(&mut self, batch: &Batch<'_>) -> Result<()> {
        let (entries, mut texts) = (batch.entries.iter(), Vec::new());
        let (mut levels, mut repeats) = (Vec::with_capacity(entries.len()), Vec::new());
        match self.values {
            Values::Number(field) | Values::Bits(field) => {
                let is_signed = matches!(self.values, Values::Number(_));
                let numbers = Vec::from_iter(entries.filter_map(|entry| {
                    let number = field(batch, entry).map(u64::cast_signed);
                    let number = number.filter(|&number| !is_signed || number >= 0);
                    levels.push(number.is_some().into());
                    number
                }));
                let writer = typed::<Int64Type>(&mut self.writer);
                self.count += writer.write_batch(&numbers, Some(&levels), None)?;
                return Ok(());
            }
            Values::Text(field) => texts.extend(entries.filter_map(|entry| {
                let text = field(batch, entry);
                levels.push(text.is_some().into());
                text
            })),
            Values::List(field) => entries.for_each(|entry| {
                let start = texts.len();
                let absence = field(batch, entry, &mut texts).map_or(NO_LIST, |()| EMPTY_LIST);
                let items = texts.len() - start;
                levels.resize(levels.len() + items.max(1), if items > 0 { ITEM } else { absence });
                repeats.push(0);
                repeats.resize(levels.len(), 1);
            }),
        }
        let repeats = Some(&repeats[..]).filter(|repeats| !repeats.is_empty());
        let writer = typed::<ByteArrayType>(&mut self.writer);
        self.count += writer.write_batch(&owned(&texts), Some(&levels), repeats)?;
        Ok(())
    }
}

/// Copies each name once. Its address tells it from the others, for as long as all are borrowed.
fn owned(texts: &[&str]) -> Vec<ByteArray> {
    let mut copies = FxHashMap::<*const str, ByteArray>::default();
    texts.iter().map(|&text| copies.entry(text).or_insert_with(|| text.into()).clone()).collect()
}

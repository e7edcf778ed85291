//! The pages of one row group, held until it ends, since each column's must lie together.

use std::io::Write;
use std::ops::Range;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::PageWriter;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::dictionary::Dictionaries;
use super::page::{Page, Pager, encoding};
use crate::keys::{Key, Type};

/// A row group ends at either size. The footer grows with their number, so they are not small.
const MAX_BYTES: usize = 24 << 20;
const MAX_ROWS: usize = 2 << 20;

pub(super) struct RowGroup {
    /// For each column, its pages and the rows that they span. All other rows are null.
    chunks: Vec<Vec<(Range<usize>, Page)>>,
    rows: usize,
    bytes: usize,
}

impl RowGroup {
    pub(super) fn new() -> Self {
        let chunks = Key::PARQUET.iter().map(|_| Vec::new()).collect();
        Self { chunks, rows: 0, bytes: 0 }
    }

    pub(super) fn is_full(&self) -> bool {
        self.rows >= MAX_ROWS || self.bytes >= MAX_BYTES
    }

    pub(super) fn add(&mut self, rows: usize, columns: Vec<Option<Page>>) {
        for (chunk, page) in self.chunks.iter_mut().zip(columns) {
            let Some(page) = page else { continue };
            self.bytes += size_of::<Page>() + page.compressed.compressed_size();
            chunk.push((self.rows..self.rows + rows, page));
        }
        self.rows += rows;
    }

    pub(super) fn write(
        mut self,
        dictionaries: &Dictionaries,
        file: &mut SerializedFileWriter<impl Write + Send>,
    ) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let (leaves, mut pager) = (file.schema_descr().columns().to_vec(), Pager::new());
        let mut group = file.next_row_group()?;
        for ((&key, leaf), spans) in Key::PARQUET.iter().zip(leaves).zip(self.chunks.split_off(0)) {
            let (mut pages, mut row) = (Vec::new(), 0);
            for (rows, page) in spans {
                if row < rows.start {
                    pages.push(pager.nulls(key, rows.start - row)?);
                }
                pages.push(page);
                row = rows.end;
            }
            if row < self.rows {
                pages.push(pager.nulls(key, self.rows - row)?);
            }
            let (bytes, closed) = self.chunk(key, leaf, pages, dictionaries, &mut pager)?;
            group.append_column(&bytes, closed)?;
        }
        group.close().map(drop)
    }

    fn chunk(
        &self,
        key: Key,
        leaf: ColumnDescPtr,
        pages: Vec<Page>,
        dictionaries: &Dictionaries,
        pager: &mut Pager,
    ) -> Result<(Bytes, ColumnCloseResult)> {
        let mut metadata = ColumnChunkMetaData::builder(leaf)
            .set_compression(Compression::SNAPPY)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding(key)]);
        if let Some(statistics) = statistics(key, &pages) {
            metadata = metadata.set_statistics(statistics);
        }
        let (mut out, mut size, mut values) = (TrackedWrite::new(Vec::new()), 0, 0);
        if encoding(key) == Encoding::RLE_DICTIONARY {
            let page = pager.dictionary(&dictionaries.of(key))?;
            size += SerializedPageWriter::new(&mut out).write_page(page)?.uncompressed_size;
            metadata = metadata.set_dictionary_page_offset(Some(0));
        }
        metadata = metadata.set_data_page_offset(out.bytes_written() as i64);
        for page in pages {
            let written = SerializedPageWriter::new(&mut out).write_page(page.compressed)?;
            size += written.uncompressed_size;
            values += i64::from(written.num_values);
        }
        let bytes = Bytes::from(out.into_inner()?);
        let metadata = metadata
            .set_num_values(values)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(size as i64);
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((bytes, closed))
    }
}

/// Every row group has nearly every name, so the ranges of strings would let a reader skip none.
fn statistics(key: Key, pages: &[Page]) -> Option<Statistics> {
    let nulls = Some(pages.iter().map(|page| page.nulls as u64).sum());
    let ranges = pages.iter().filter_map(|page| page.range);
    let ends = [ranges.clone().map(|it| it.0).min(), ranges.map(|it| it.1).max()];
    match key.value_type() {
        Type::Number | Type::Bits | Type::Address => {
            let [min, max] = ends.map(|end| end.map(u64::cast_signed));
            Some(Statistics::int64(min, max, None, nulls, false))
        }
        Type::Flag => {
            let [min, max] = ends.map(|end| end.map(|bit| bit != 0));
            Some(Statistics::boolean(min, max, None, nulls, false))
        }
        _ => None,
    }
}

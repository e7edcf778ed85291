//! The pages of one row group, held until it ends, since each column's must lie together.

use std::io::Write;
use std::mem;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, PageWriteSpec, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::dictionary::Dictionaries;
use super::page::{Page, PageEncoder, encoding};
use crate::keys::{Key, Type};

/// A row group ends at either size. The footer grows with their number, so they are not small.
const MAX_BYTES: usize = 16 << 20;
const MAX_ROWS: usize = 2 << 20;

/// It keeps its memory for the next group. Freed, that would lie idle in each thread's heap in turn.
pub(super) struct RowGroup {
    chunks: Vec<Chunk>,
    rows: usize,
    page_encoder: PageEncoder,
}

/// One column's data pages, with their headers.
#[derive(Default)]
struct Chunk {
    bytes: Vec<u8>,
    uncompressed_size: usize,
    /// How many rows have pages. The rest, so far, are null.
    rows: usize,
    values: i64,
    nulls: usize,
    range: Option<(u64, u64)>,
}

impl RowGroup {
    pub(super) fn new() -> Self {
        let chunks = Key::PARQUET.iter().map(|_| Chunk::default()).collect();
        Self { chunks, rows: 0, page_encoder: PageEncoder::new() }
    }

    pub(super) fn is_full(&self) -> bool {
        let bytes: usize = self.chunks.iter().map(|chunk| chunk.bytes.len()).sum();
        self.rows >= MAX_ROWS || bytes >= MAX_BYTES
    }

    pub(super) fn add(&mut self, rows: usize, pages: Vec<Option<Page>>) -> Result<()> {
        for ((&key, chunk), page) in Key::PARQUET.iter().zip(&mut self.chunks).zip(pages) {
            let Some(page) = page else { continue };
            chunk.add_nulls(key, self.rows, &mut self.page_encoder)?;
            chunk.add(rows, page)?;
        }
        self.rows += rows;
        Ok(())
    }

    /// Appends it to the file, and leaves it empty.
    pub(super) fn write(
        &mut self,
        dictionaries: &Dictionaries,
        file: &mut SerializedFileWriter<impl Write + Send>,
    ) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let leaves = file.schema_descr().columns().to_vec();
        let mut group = file.next_row_group()?;
        for ((&key, chunk), leaf) in Key::PARQUET.iter().zip(&mut self.chunks).zip(leaves) {
            chunk.add_nulls(key, self.rows, &mut self.page_encoder)?;
            let has_codes = encoding(key) == Encoding::RLE_DICTIONARY;
            let dictionary = has_codes.then(|| self.page_encoder.dictionary(&dictionaries.of(key)));
            let closed = chunk.close(key, leaf, dictionary.transpose()?)?;
            let bytes = Bytes::from(mem::take(chunk).bytes);
            group.append_column(&bytes, closed)?;
            let (used, mut bytes) = (bytes.len(), Vec::from(bytes));
            bytes.clear();
            bytes.shrink_to(2 * used);
            chunk.bytes = bytes;
        }
        self.rows = 0;
        group.close().map(drop)
    }
}

impl Chunk {
    fn add(&mut self, rows: usize, page: Page) -> Result<()> {
        let written = serialize(page.compressed, &mut self.bytes)?;
        self.uncompressed_size += written.uncompressed_size;
        self.values += i64::from(written.num_values);
        self.rows += rows;
        self.nulls += page.nulls;
        let ranges = self.range.into_iter().chain(page.range);
        self.range = ranges.reduce(|one, other| (one.0.min(other.0), one.1.max(other.1)));
        Ok(())
    }

    /// Brings it up to this many rows.
    fn add_nulls(&mut self, key: Key, rows: usize, page_encoder: &mut PageEncoder) -> Result<()> {
        match rows - self.rows {
            0 => Ok(()),
            count => self.add(count, page_encoder.nulls(key, count)?),
        }
    }

    /// Puts the dictionary before the other pages, and describes the whole.
    fn close(
        &mut self,
        key: Key,
        leaf: ColumnDescPtr,
        dictionary: Option<CompressedPage>,
    ) -> Result<ColumnCloseResult> {
        let data_size = self.bytes.len();
        if let Some(page) = dictionary {
            self.uncompressed_size += serialize(page, &mut self.bytes)?.uncompressed_size;
            self.bytes.rotate_left(data_size);
        }
        let data_start = self.bytes.len() - data_size;
        let mut metadata = ColumnChunkMetaData::builder(leaf)
            .set_compression(Compression::SNAPPY)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, encoding(key)])
            .set_dictionary_page_offset((data_start > 0).then_some(0))
            .set_data_page_offset(data_start as i64)
            .set_num_values(self.values)
            .set_total_compressed_size(self.bytes.len() as i64)
            .set_total_uncompressed_size(self.uncompressed_size as i64);
        if let Some(statistics) = self.statistics(key) {
            metadata = metadata.set_statistics(statistics);
        }
        Ok(ColumnCloseResult {
            bytes_written: self.bytes.len() as u64,
            rows_written: self.rows as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        })
    }

    /// Every row group has nearly every name, so the ranges of strings would let a reader skip none.
    fn statistics(&self, key: Key) -> Option<Statistics> {
        let (nulls, (min, max)) = (Some(self.nulls as u64), self.range.unzip());
        match key.value_type() {
            Type::Number | Type::Bits | Type::Address => {
                let [min, max] = [min, max].map(|end| end.map(u64::cast_signed));
                Some(Statistics::int64(min, max, None, nulls, false))
            }
            Type::Flag => {
                let [min, max] = [min, max].map(|end| end.map(|bit| bit != 0));
                Some(Statistics::boolean(min, max, None, nulls, false))
            }
            _ => None,
        }
    }
}

fn serialize(page: CompressedPage, out: &mut Vec<u8>) -> Result<PageWriteSpec> {
    let mut out = TrackedWrite::new(out);
    let written = SerializedPageWriter::new(&mut out).write_page(page)?;
    out.flush()?;
    Ok(written)
}

//! Every row, in time order, as one Parquet table.
//!
//! Threads share the columns of one batch while the next is read. So only one row group is held,
//! already encoded, however many threads there are.

mod batch;
mod chunk;
mod columns;

use std::sync::{Arc, Mutex, PoisonError};
use std::{io, iter, panic, thread};

use bytes::Bytes;
use hwtrace::Query;
use parquet::basic::{Compression, Encoding};
use parquet::column::writer::get_column_writer;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::parser::parse_message_type;

use super::{Export, ExportError, Outcome, Sink};
use batch::{Batch, Reader};
use chunk::Chunk;
use columns::{COLUMNS, RISING, SCATTERED, Values};

/// A row group ends at about this size. The footer grows with their number, so they are not small.
const GROUP_BYTES: u64 = 48 << 20;
/// Reading the rows takes a part of the work that no more threads than this could hide.
const MAX_THREADS: usize = 8;

type File<'a> = SerializedFileWriter<Sink<'a>>;

pub(super) fn write(export: &Export, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    // The encoder writes numbers in the host's byte order, which readers would take for other numbers.
    if cfg!(target_endian = "big") {
        let reason = "`parquet` cannot be written on a big-endian machine: export on another";
        return Err(ExportError::Unsuitable(reason.to_owned()));
    }
    let mut reader = Reader::new(export, query);
    let threads = query.thread_count().min(MAX_THREADS);
    write_file(&mut reader, threads, out).map_err(|error| match error {
        ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |it| *it),
        other => io::Error::other(other),
    })?;
    Ok(reader.gaps.into())
}

fn write_file(reader: &mut Reader<'_>, threads: usize, out: Sink<'_>) -> Result<()> {
    let schema = parse_message_type(&columns::schema())?;
    let mut file = File::new(out, Arc::new(schema), Arc::new(properties()))?;
    let mut batch = reader.read();
    while !batch.entries.is_empty() {
        write_group(&mut file, |chunks| {
            while !batch.entries.is_empty()
                && chunks.iter().map(Chunk::bytes).sum::<u64>() < GROUP_BYTES
            {
                batch = encode(chunks, &batch, threads, || reader.read())?;
            }
            Ok(())
        })?;
    }
    file.close().map(drop)
}

fn properties() -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_created_by(concat!("hwtrace version ", env!("CARGO_PKG_VERSION")).to_owned())
        .set_compression(Compression::SNAPPY)
        // Indexes of pages would be held until the end.
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    for name in RISING.into_iter().chain(SCATTERED) {
        properties = properties.set_column_dictionary_enabled(name.into(), false);
    }
    for name in RISING {
        properties = properties.set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
    }
    // Every row group has nearly every name, so their ranges would let a reader skip none.
    for (name, _) in COLUMNS.iter().filter(|(_, values)| matches!(values, Values::Text(_))) {
        properties =
            properties.set_column_statistics_enabled((*name).into(), EnabledStatistics::None);
    }
    properties.build()
}

/// Appends whatever `fill` encodes, as one row group.
fn write_group(
    file: &mut File<'_>,
    fill: impl FnOnce(&mut [Chunk<'_>]) -> Result<()>,
) -> Result<()> {
    let mut buffers = Vec::from_iter(COLUMNS.iter().map(|_| TrackedWrite::new(Vec::new())));
    let leaves = file.schema_descr().columns().iter().zip(COLUMNS).zip(&mut buffers);
    let mut chunks = Vec::from_iter(leaves.map(|((leaf, &(_, values)), buffer)| {
        let pages = Box::new(SerializedPageWriter::new(buffer));
        Chunk::new(values, get_column_writer(leaf.clone(), file.properties().clone(), pages))
    }));
    fill(&mut chunks)?;
    let closed: Vec<_> =
        chunks.into_iter().map(|chunk| chunk.writer.close()).collect::<Result<_>>()?;
    let mut group = file.next_row_group()?;
    for (buffer, closed) in buffers.into_iter().zip(closed) {
        group.append_column(&Bytes::from(buffer.into_inner()?), closed)?;
    }
    group.close().map(drop)
}

/// Encodes a batch on all threads. This one joins the others after `meanwhile`.
fn encode<T>(
    chunks: &mut [Chunk<'_>],
    batch: &Batch<'_>,
    threads: usize,
    meanwhile: impl FnOnce() -> T,
) -> Result<T> {
    let waiting = Mutex::new(chunks.iter_mut());
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || iter::from_fn(next).try_for_each(|chunk| chunk.write(batch));
    thread::scope(|scope| {
        // If the system refuses more threads, those that we have do the work.
        let spawn = || thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers = Vec::from_iter(iter::from_fn(spawn).take(threads - 1));
        let value = meanwhile();
        work()?;
        for helper in helpers {
            helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause))?;
        }
        Ok(value)
    })
}

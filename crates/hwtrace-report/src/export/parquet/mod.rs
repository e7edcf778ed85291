//! Every row, in time order, as one Parquet table.
//!
//! A window of rows becomes a page of each column, on any thread. Pages share their dictionaries,
//! so windows can be small, and row groups large and few.

mod dictionary;
mod encoding;
mod group;
mod page;
mod table;
#[cfg(all(test, target_endian = "little"))]
mod tests;
mod window;

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;

use hwtrace::Query;
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::error::ExportError;
use super::job::{Outcome, Settings, Sink};
use crate::GapTally;
use crate::keys::{Key, Style, Type};
use group::RowGroup;
use window::{Encoder, Generations, Pages};

/// A branch takes far less memory than another row, and longer pages find more of a loop's repeats.
const WINDOW_BRANCHES: usize = 16 << 10;
const WINDOW_ROWS: usize = 4 << 10;
/// Each takes a few megabytes, and this many make over half a gigabyte of output a second.
const MAX_THREADS: NonZeroUsize = NonZeroUsize::new(16).unwrap();
/// When the dictionaries take more memory than this, new ones begin, and with them a row group.
const DICTIONARY_BYTES: usize = 16 << 20;

pub(super) fn write(settings: &Settings, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    // The footer's statistics would be in the host's byte order, and readers would skip wrong rows.
    if cfg!(target_endian = "big") {
        let reason = "`parquet` cannot be written on a big-endian machine: export on another";
        return Err(ExportError::unsuitable(reason));
    }
    let mut query = query.clone();
    if query.thread_count() > MAX_THREADS.get() {
        query = query.threads(MAX_THREADS);
    }
    let gaps =
        write_file(settings, &query, DICTIONARY_BYTES, out).map_err(|error| match error {
            ParquetError::External(cause) => {
                cause.downcast().map_or_else(io::Error::other, |it| *it)
            }
            other => io::Error::other(other),
        })?;
    Ok(gaps.into())
}

fn write_file(
    settings: &Settings,
    query: &Query<'_>,
    dictionary_bytes: usize,
    out: Sink<'_>,
) -> Result<GapTally> {
    let properties = WriterProperties::builder()
        .set_created_by(concat!("hwtrace version ", env!("CARGO_PKG_VERSION")).to_owned())
        // Indexes of pages would be held until the end.
        .set_offset_index_disabled(true);
    let schema = Arc::new(parse_message_type(&schema())?);
    let mut file = SerializedFileWriter::new(out, schema, Arc::new(properties.build()))?;
    let style = Style { recording: query.recording(), lines: false, inlined: settings.inlined };
    let newest = Generations::new(style, dictionary_bytes);
    let encoder = |generation| Encoder::new(style, settings.name.as_deref(), generation);
    let (mut current, mut group, mut gaps) = (newest.get(), RowGroup::new(), GapTally::default());
    query.map_ordered(
        if query.is_of_flow() { WINDOW_BRANCHES } else { WINDOW_ROWS },
        || encoder(newest.get()),
        |own, batch, pages: &mut Option<Result<Pages<'_>>>| {
            let generation = newest.get();
            if generation.number != own.generation.number {
                *own = encoder(generation);
            }
            *pages = Some(own.encode(batch));
        },
        |batch, pages| {
            let Some(mut pages) = pages.take().transpose()? else { return Ok(()) };
            if pages.generation.number < current.number {
                // Its thread was overtaken by one that began new dictionaries.
                pages = encoder(current.clone()).encode(batch)?;
            }
            if pages.generation.number > current.number || group.is_full() {
                group.write(&current.dictionaries, &mut file)?;
                current = pages.generation;
            }
            gaps.merge(&pages.gaps);
            group.add(pages.rows, pages.columns)
        },
    )?;
    group.write(&current.dictionaries, &mut file)?;
    file.close()?;
    Ok(gaps)
}

/// The schema, in Parquet's own notation.
fn schema() -> String {
    let field = |key: &Key| match (key.name(), key.value_type()) {
        (name, Type::Number) => format!("optional int64 {name};"),
        (name, Type::Bits | Type::Address) => {
            format!("optional int64 {name} (INTEGER(64, false));")
        }
        (name, Type::Flag) => format!("optional boolean {name};"),
        (name, Type::String | Type::Json) => format!("optional binary {name} (STRING);"),
        (name, Type::List) => format!(
            "optional group {name} (LIST) {{ repeated group list {{ required binary element (STRING); }} }}"
        ),
    };
    format!("message row {{ {} }}", String::from_iter(Key::PARQUET.iter().map(field)))
}

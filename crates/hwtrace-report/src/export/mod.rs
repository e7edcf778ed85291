//! Other tools' formats. Each has a file with one function, which [`Export::writer`] names.

mod archive;
mod error;
mod feedback;
#[cfg(feature = "flamegraph")]
mod flamegraph;
mod folded;
mod job;
mod opencsd;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "perfetto")]
mod perfetto;
#[cfg(feature = "pprof")]
mod pprof;
#[cfg(any(feature = "perfetto", feature = "pprof"))]
mod source_lines;
mod staging;

use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Duration;

use hwtrace::{Query, Recording};
use hwtrace_analysis::Weight;

pub use self::archive::archive;
pub use self::error::ExportError;
use self::job::{Outcome, Settings, Sink};
use self::staging::{Folder, Readers};
use crate::checked::{self, Checked};
use crate::{ExportFormat, Remarks};

const BUFFER_BYTES: usize = 256 << 10;

/// Writes a query's rows for another tool. The output does not depend on the number of threads,
/// except in how `parquet` lays out the same rows.
///
/// ```
/// use hwtrace_report::{Export, ExportFormat};
/// # let bytes = hwtrace_testkit::demo().bytes();
///
/// let recording = hwtrace::Recording::from_bytes(&bytes)?;
/// let mut stacks = Vec::new();
/// Export::new(ExportFormat::Folded).write(&recording.query(), &mut stacks)?;
/// assert!(String::from_utf8(stacks)?.contains("server;"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Export {
    format: ExportFormat,
    settings: Settings,
}

enum Writer {
    /// Writes one stream, which is buffered.
    File(fn(&Settings, &Query<'_>, Sink<'_>) -> Outcome),
    /// The same, from any number of recordings.
    Sum(fn(&Settings, Vec<Query<'_>>, Sink<'_>) -> Outcome),
    /// Fills a folder, which exists and is empty.
    Folder(fn(&Settings, &Query<'_>, &Folder) -> Outcome),
}

impl Export {
    /// An export in this format.
    pub fn new(format: ExportFormat) -> Self {
        let settings = Settings {
            name: None,
            binary: None,
            inlined: true,
            weight: Weight::default(),
            min_duration: Duration::ZERO,
        };
        Self { format, settings }
    }

    /// Names the recording: in each row of `parquet`, and as the title of `flamegraph`.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.settings.name = Some(name.into());
        self
    }

    /// Chooses the binary of `bolt` and `autofdo`, by its recorded path or its file name.
    ///
    /// The default is the busiest. A filter on binaries would lose the branches that enter it.
    pub fn binary(mut self, name: impl Into<String>) -> Self {
        self.settings.binary = Some(name.into());
        self
    }

    /// Leaves shorter calls out of `perfetto`, which keeps a long trace small.
    pub fn min_duration(mut self, duration: Duration) -> Self {
        self.settings.min_duration = duration;
        self
    }

    /// Whether sampled stacks show inlined calls, as they do by default.
    pub fn inlined(mut self, inlined: bool) -> Self {
        self.settings.inlined = inlined;
        self
    }

    /// What a sample or an SPE record weighs in `folded` and `flamegraph`, and what `pprof` shows first.
    pub fn weight(mut self, weight: Weight) -> Self {
        self.settings.weight = weight;
        self
    }

    /// Writes under a temporary name and then renames, so that a failure damages nothing.
    ///
    /// A file is replaced, but a folder only if it is empty. A device or a pipe is written in place.
    /// The recording itself is never replaced.
    ///
    /// Unless [every user may read the recording](hwtrace::data::PerfData::is_public), only the
    /// owner may read the result. If Ctrl-C or a like [signal](hwtrace_file#signals) ends the
    /// process meanwhile, nothing is left behind.
    pub fn save(&self, query: &Query<'_>, path: impl AsRef<Path>) -> Result<Remarks, ExportError> {
        self.save_sum([query.clone()], path)
    }

    /// As [`save`](Self::save), but adds several recordings up, as [`write_sum`](Self::write_sum) does.
    ///
    /// The result is as private as the most private of them.
    pub fn save_sum<'r>(
        &self,
        queries: impl IntoIterator<Item = Query<'r>>,
        path: impl AsRef<Path>,
    ) -> Result<Remarks, ExportError> {
        let (path, queries) = (path.as_ref(), Vec::from_iter(queries));
        let inputs = || queries.iter().map(|query| query.recording().data());
        if inputs().any(|data| data.is_stored_at(path)) {
            return Err(ExportError::IsRecording(path.into()));
        }
        let readers = if inputs().all(|it| it.is_public()) { Readers::Any } else { Readers::Owner };
        let outcome = match (self.writer()?, &queries[..]) {
            (Writer::Folder(fill), [query]) => staging::folder(path, readers, |folder| {
                checked::reading(query.recording(), || fill(&self.settings, query, folder))
                    .map_err(ExportError::Changed)?
            }),
            _ => staging::file(path, readers, |file| self.write_sum(queries, file)),
        };
        outcome.map_err(|error| match error {
            ExportError::Write(cause) => ExportError::Save { path: path.into(), cause },
            other => other,
        })
    }

    /// Writes to a stream, which needs no buffer. That fails for a format that is a folder.
    pub fn write(&self, query: &Query<'_>, out: impl Write + Send) -> Result<Remarks, ExportError> {
        let (recording, format) = (query.recording(), self.format);
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, Checked::new(recording, out));
        let write_all = || {
            let outcome = match self.writer()? {
                Writer::File(write) => write(&self.settings, query, &mut out),
                Writer::Sum(write) => write(&self.settings, vec![query.clone()], &mut out),
                Writer::Folder(_) => {
                    let reason = format!("`{format}` is a folder, and needs a name");
                    return Err(ExportError::unsuitable(reason));
                }
            };
            let remarks = outcome.map_err(|error| error.explained(query))?;
            out.flush()?;
            Ok(remarks.explained(query))
        };
        checked::reading(recording, write_all).map_err(ExportError::Changed)?
    }

    /// Writes one `bolt` or `autofdo` profile from any number of recordings. Other formats take one.
    ///
    /// Only those that ran the same build of the binary are [added up](hwtrace_analysis::pgo::Profile::of),
    /// and the remarks name the rest.
    pub fn write_sum<'r>(
        &self,
        queries: impl IntoIterator<Item = Query<'r>>,
        mut out: impl Write + Send,
    ) -> Result<Remarks, ExportError> {
        let (queries, format) = (Vec::from_iter(queries), self.format);
        if let [query] = &queries[..] {
            return self.write(query, out);
        }
        let Writer::Sum(write) = self.writer()? else {
            return Err(ExportError::unsuitable(format!("`{format}` is of one recording")));
        };
        let recordings: Vec<&Recording<'_>> = queries.iter().map(Query::recording).collect();
        let mut text = Vec::new();
        let outcome =
            checked::reading_all(&recordings, || write(&self.settings, queries, &mut text));
        let remarks = outcome.map_err(ExportError::Changed)??;
        out.write_all(&text)?;
        out.flush()?;
        Ok(remarks)
    }

    fn writer(&self) -> Result<Writer, ExportError> {
        Ok(match self.format {
            ExportFormat::Folded => Writer::File(folded::write),
            #[cfg(feature = "flamegraph")]
            ExportFormat::Flamegraph => Writer::File(flamegraph::write),
            #[cfg(feature = "parquet")]
            ExportFormat::Parquet => Writer::File(parquet::write),
            #[cfg(feature = "perfetto")]
            ExportFormat::Perfetto => Writer::File(perfetto::write),
            #[cfg(feature = "pprof")]
            ExportFormat::Pprof => Writer::File(pprof::write),
            ExportFormat::Bolt => Writer::Sum(feedback::bolt::write),
            ExportFormat::AutoFdo => Writer::Sum(feedback::autofdo::write),
            ExportFormat::OpenCsd => Writer::Folder(opencsd::write),
            #[allow(unreachable_patterns)]
            format => return Err(ExportError::NotBuilt(format)),
        })
    }
}

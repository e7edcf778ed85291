//! One line for each row, in time order, formatted on all cores.

mod calls;
mod formatter;
#[cfg(feature = "disassembly")]
mod instructions;
mod keyed;
mod text;

use std::convert::Infallible;
use std::io::{self, Write};

use hwtrace::{Query, Run};

use crate::buffer::Buffer;
use crate::keys::{Key, Style};
use crate::{Format, GapTally, Remarks, checked};
use formatter::Formatter;
use keyed::{Csv, Json};
use text::Text;

/// A window's text stays in the processor's cache until it is written.
const WINDOW_ROWS: usize = 2048;
/// Many threads get smaller windows, so that one window of each comes to no more than this.
const ALL_WINDOWS_ROWS: usize = 64 << 10;

/// Writes a query's rows, one on each line. The output does not depend on the number of threads.
///
/// ```
/// use hwtrace_report::{Format, Script};
/// # let bytes = hwtrace_testkit::demo().bytes();
///
/// let recording = hwtrace::Recording::from_bytes(&bytes)?;
/// let mut lines = Vec::new();
/// Script::new(Format::Jsonl).write(&recording.query(), &mut lines)?;
/// assert!(lines.starts_with(br#"{"kind":"spe","time":"#));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Script {
    format: Format,
    #[cfg(feature = "disassembly")]
    instructions: bool,
    lines: bool,
    inlined: bool,
    header: bool,
    calls: bool,
}

impl Script {
    /// A script in this format.
    pub fn new(format: Format) -> Self {
        Self {
            format,
            #[cfg(feature = "disassembly")]
            instructions: false,
            lines: false,
            inlined: true,
            header: true,
            calls: false,
        }
    }

    /// Writes PT or ETM as a row for each instruction that ran, and nothing else but the gaps.
    #[cfg(feature = "disassembly")]
    pub fn instructions(self, instructions: bool) -> Self {
        Self { instructions, ..self }
    }

    /// Adds each instruction's and frame's source file and line, where its binary has DWARF.
    pub fn lines(self, lines: bool) -> Self {
        Self { lines, ..self }
    }

    /// Whether stacks show inlined calls, as they do by default. That needs each binary's DWARF read.
    pub fn inlined(self, inlined: bool) -> Self {
        Self { inlined, ..self }
    }

    /// Whether CSV starts with its header, as it does by default. A stream's later parts need none.
    pub fn header(self, header: bool) -> Self {
        Self { header, ..self }
    }

    /// Writes PT or ETM as calls in place of branches: indented as text, or else a row as each ends.
    pub fn calls(self, calls: bool) -> Self {
        Self { calls, ..self }
    }

    /// Writes the rows in large blocks, so `out` needs no buffer.
    pub fn write(&self, query: &Query<'_>, out: impl Write + Send) -> io::Result<Remarks> {
        checked::writing(query.recording(), out, |mut out| self.write_rows(query, &mut out))
    }

    fn write_rows(&self, query: &Query<'_>, out: &mut (dyn Write + Send)) -> io::Result<Remarks> {
        let style =
            Style { recording: query.recording(), lines: self.lines, inlined: self.inlined };
        let remarks = match self.format {
            _ if self.calls => calls::write(self.format, query, out),
            #[cfg(feature = "disassembly")]
            _ if self.instructions => {
                instructions::write((self.format, self.header), style, query, out)
            }
            Format::Text => write_lines(query, Text::new(style), out),
            Format::Jsonl => write_lines(query, Json::new(style), out),
            Format::Csv => {
                let names = Vec::from_iter(Key::CSV.iter().map(|key| key.name()));
                if self.header {
                    writeln!(out, "{}", names.join(","))?;
                }
                write_lines(query, Csv::new(style), out)
            }
        };
        Ok(remarks?.explained(query))
    }
}

fn write_lines<'r>(
    query: &Query<'r>,
    formatter: impl Formatter<'r> + Clone + Send + Sync,
    out: &mut (dyn Write + Send),
) -> io::Result<Remarks> {
    let mut gaps = GapTally::default();
    query.map_ordered(
        WINDOW_ROWS.min(ALL_WINDOWS_ROWS.div_ceil(query.thread_count()).max(256)),
        || (formatter.clone(), query.recording().stacks()),
        |(formatter, stacks), batch, (text, gaps): &mut (Buffer, GapTally)| {
            text.truncate(0);
            formatter.prefetch(batch);
            let Ok(()) = batch.try_for_each_run(
                // With plain `#[inline]` on this path, `script` of SPE runs 13% more instructions.
                #[inline(always)]
                |run| {
                    match run {
                        Run::Row(row) => {
                            if let Some(gap) = row.as_gap() {
                                gaps.add(gap);
                            }
                            formatter.row(row, stacks, text);
                        }
                        Run::Branches(branches) => formatter.branches(&branches, text),
                    }
                    Ok::<(), Infallible>(())
                },
            );
        },
        |_, (text, more)| {
            gaps.merge(&std::mem::take(more));
            out.write_all(text)
        },
    )?;
    out.flush()?;
    Ok(gaps.into())
}

//! The tables of a stream's intervals, one after another.

use std::io::{self, Write};

use hwtrace::Recording;

use crate::Format;

/// Joins a table of each [interval](hwtrace::Live::interval) into one output, with its times.
///
/// As text, each table gets a heading. JSON lines and CSV get `interval_start` and `interval_end`,
/// in nanoseconds, and CSV's header comes again only if it changes.
///
/// ```
/// use std::time::Duration;
///
/// use hwtrace::Live;
/// use hwtrace_report::{Format, Intervals, Report, View};
/// # let input = std::io::Cursor::new(hwtrace_testkit::streamed(&hwtrace_testkit::demo().bytes(), 1000));
///
/// let (mut intervals, mut out) = (Intervals::new(Format::Csv), Vec::new());
/// for recording in Live::new().interval(Duration::from_secs(1)).read(input) {
///     let (recording, mut table) = (recording?, Vec::new());
///     Report::new(View::Thread).write(&recording.query(), Format::Csv, &mut table)?;
///     intervals.write(&recording, &table, &mut out)?;
/// }
/// assert!(out.starts_with(b"interval_start,interval_end,"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Intervals {
    format: Format,
    /// The first line of the last table.
    header: Option<Vec<u8>>,
}

impl Intervals {
    /// For tables in this format.
    pub fn new(format: Format) -> Self {
        Self { format, header: None }
    }

    /// Writes a table that was made of a recording, and flushes.
    pub fn write(
        &mut self,
        recording: &Recording<'_>,
        table: &[u8],
        mut out: impl Write,
    ) -> io::Result<()> {
        let (span, mut text) = (recording.time_span(), Vec::new());
        let nanos = |unknown: &str| match span {
            Some((start, end)) => [start, end].map(|time| time.0.to_string()),
            None => [unknown; 2].map(String::from),
        };
        let mut lines = lines(table, self.format == Format::Csv);
        match self.format {
            _ if table.is_empty() => {}
            Format::Text => {
                if self.header.replace(Vec::new()).is_some() {
                    text.push(b'\n');
                }
                if let Some((start, end)) = span {
                    writeln!(text, "{start} s to {end} s")?;
                }
                text.extend(table);
            }
            Format::Jsonl => {
                let [start, end] = nanos("null");
                for rest in lines.filter_map(|line| line.strip_prefix(b"{")) {
                    write!(text, r#"{{"interval_start":{start},"interval_end":{end},"#)?;
                    text.extend(rest);
                }
            }
            Format::Csv => {
                let ([start, end], header) = (nanos(""), lines.next().unwrap_or_default());
                if self.header.replace(header.to_vec()).is_none_or(|last| last != header) {
                    text.extend([b"interval_start,interval_end,", header].concat());
                }
                for line in lines {
                    write!(text, "{start},{end},")?;
                    text.extend(line);
                }
            }
        }
        out.write_all(&text)?;
        out.flush()
    }
}

/// A quoted field of CSV may hold a line break.
fn lines(table: &[u8], is_csv: bool) -> impl Iterator<Item = &[u8]> {
    let mut is_quoted = false;
    table.split_inclusive(move |&byte| {
        is_quoted ^= is_csv && byte == b'"';
        byte == b'\n' && !is_quoted
    })
}

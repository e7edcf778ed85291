//! One line for each instruction that PT or ETM saw run.

use std::io::{self, Write};
use std::mem;

use hwtrace::{Address, BranchRow, Query, Row};
use hwtrace_analysis::{GapTally, Instruction};
use rustc_hash::FxHashMap;

use super::formatter::Formatter;
use super::text::{self, Text};
use crate::buffer::Buffer;
use crate::keys::{Style, counter};
use crate::{Format, Note, Printable, Remarks, disassembly, notes};

/// Each branch makes several lines, and a window's text should stay in the processor's cache.
const WINDOW_BRANCHES: usize = 256;
/// How much text all threads together keep.
const KEPT_BYTES: usize = 64 << 20;
const HEADER: &str = "kind,time,cpu,pid,tid,comm,counter,ip,symbol,offset,dso,dso_offset,file,line,\
                      text,reason,file_offset,count";

/// One window's lines, and what to say of them.
#[derive(Default)]
struct Window {
    text: Buffer,
    gaps: GapTally,
    misfits: u64,
}

pub(super) fn write<'r>(
    (format, has_header): (Format, bool),
    style: Style<'r>,
    query: &Query<'r>,
    out: &mut (dyn Write + Send),
) -> io::Result<Remarks> {
    if format == Format::Csv && has_header {
        writeln!(out, "{HEADER}")?;
    }
    let (mut remarks, mut misfits) = (Remarks::default(), 0);
    if !query.recording().has_flow() {
        remarks.notes.push(notes::no_flow());
        return Ok(remarks);
    }
    let (text, room) = (Text::new(style), KEPT_BYTES / query.thread_count());
    query.map_ordered(
        WINDOW_BRANCHES,
        || {
            let (prefix, endings, runs) = Default::default();
            Lines { format, style, text: text.clone(), prefix, endings, runs, room }
        },
        |lines, batch, window: &mut Window| {
            window.text.truncate(0);
            batch.for_each(|row| match row {
                Row::Branch(branch) => lines.run(branch, window),
                Row::Gap(gap) => {
                    window.gaps.add(gap);
                    lines.gap(row, &mut window.text);
                }
                _ => {}
            });
        },
        |_, window| {
            remarks.gaps.merge(&mem::take(&mut window.gaps));
            misfits += mem::take(&mut window.misfits);
            out.write_all(&window.text)
        },
    )?;
    out.flush()?;
    if misfits > 0 {
        let cause = format!("left out: {misfits} instructions whose code does not fit the trace");
        remarks.notes.push(Note::new(cause));
    }
    Ok(remarks)
}

/// The ends of a run's lines: where the first starts, and where each ends.
type LineEnds = (usize, Box<[usize]>);

/// One thread's lines. Each has a prefix that tells when it ran, and an ending that tells what.
struct Lines<'r> {
    format: Format,
    style: Style<'r>,
    text: Text<'r>,
    prefix: Buffer,
    endings: Buffer,
    /// By a run's first instruction, and their count.
    runs: FxHashMap<(Address, u32), Option<LineEnds>>,
    room: usize,
}

impl Lines<'_> {
    fn run(&mut self, branch: &BranchRow, window: &mut Window) {
        let Some(start) = branch.start() else { return };
        if self.endings.len() + 64 * self.runs.len() > self.room {
            self.endings.truncate(0);
            self.runs.clear();
        }
        let mut prefix = mem::take(&mut self.prefix);
        prefix.truncate(0);
        self.write_prefix("instruction", &Row::Branch(*branch), &mut prefix);
        let Self { format, style, endings, .. } = self;
        let run = self.runs.entry((start, branch.instructions())).or_insert_with(|| {
            let (first, instructions) =
                (endings.len(), Instruction::up_to(style.recording, branch)?);
            let ends = instructions.iter().map(|instruction| {
                ending(*format, *style, instruction, endings);
                endings.len()
            });
            Some((first, ends.collect()))
        });
        match run {
            Some((first, ends)) => {
                let mut start = *first;
                for &end in &**ends {
                    window.text.bytes(&prefix).bytes(&endings[mem::replace(&mut start, end)..end]);
                }
            }
            None => window.misfits += u64::from(branch.instructions()),
        }
        self.prefix = prefix;
    }

    fn write_prefix(&mut self, kind: &str, row: &Row, out: &mut Buffer) {
        if self.format == Format::Text {
            return self.text.write_prefix(row, out);
        }
        let mut fields = Fields { is_json: self.format == Format::Jsonl, out };
        if fields.is_json {
            fields.out.str("{\"kind\":\"").str(kind).str("\"");
        } else {
            fields.out.str(kind);
        }
        fields.number("time", row.time().map(|time| time.0));
        fields.number("cpu", row.cpu().map(|cpu| cpu.0));
        fields.number("pid", row.pid().map(|pid| pid.0));
        fields.number("tid", row.tid().map(|tid| tid.0));
        fields.name("comm", self.style.recording.thread_name(row.thread()));
        fields.number("counter", counter(row, self.style).map(|counter| counter.0));
    }

    fn gap(&mut self, row: &Row, out: &mut Buffer) {
        let (Some(gap), Format::Jsonl | Format::Csv) = (row.as_gap(), self.format) else {
            return self.text.row(row, &mut self.style.recording.stacks(), out);
        };
        self.write_prefix("gap", row, out);
        let mut fields = Fields { is_json: self.format == Format::Jsonl, out };
        fields.place(self.style, gap.ip());
        fields.name("text", None);
        fields.name("reason", Some(gap.reason().name()));
        fields.number("file_offset", gap.file_offset());
        fields.number("count", gap.count());
        fields.out.str(if fields.is_json { "}\n" } else { "\n" });
    }
}

fn ending(format: Format, style: Style<'_>, instruction: &Instruction, out: &mut Buffer) {
    let ip = instruction.address();
    let code = disassembly::text(style.recording, instruction, ip.value());
    if format == Format::Text {
        text::instruction(style, ip, out);
        if let Some(code) = code {
            out.format(format_args!("  {}", Printable(code)));
        }
        out.str("\n");
        return;
    }
    let mut fields = Fields { is_json: format == Format::Jsonl, out };
    fields.place(style, Some(ip));
    fields.name("text", code.as_deref());
    fields.out.str(if fields.is_json { "}\n" } else { ",,,\n" });
}

/// Appends to a JSON object or a CSV line. Each key must come, in the order of [`HEADER`].
struct Fields<'b> {
    is_json: bool,
    out: &'b mut Buffer,
}

impl Fields<'_> {
    fn field<T>(&mut self, key: &str, value: Option<T>, write: impl FnOnce(&mut Buffer, T)) {
        if !self.is_json {
            self.out.str(",");
        } else if value.is_some() {
            self.out.str(",\"").str(key).str("\":");
        }
        if let Some(value) = value {
            write(self.out, value);
        }
    }

    fn number(&mut self, key: &str, value: Option<impl Into<u64>>) {
        self.field(key, value, |out, value| _ = out.decimal(value.into()));
    }

    fn address(&mut self, key: &str, value: Option<u64>) {
        let quote = if self.is_json { "\"" } else { "" };
        self.field(key, value, |out, value| _ = out.str(quote).str("0x").hex(value, 1).str(quote));
    }

    fn name(&mut self, key: &str, name: Option<&str>) {
        self.field(key, name, if self.is_json { Buffer::json_string } else { Buffer::csv_field });
    }

    fn place(&mut self, style: Style<'_>, ip: Option<Address>) {
        let location = style.recording.locate(ip);
        let frame = style.source_line(location);
        self.address("ip", ip.map(Address::value));
        self.name("symbol", location.and_then(|it| Some(it.symbol()?.name())));
        self.number("offset", location.and_then(|it| it.offset()));
        self.name("dso", location.map(|it| it.file().name()));
        self.address("dso_offset", style.dso_offset(ip));
        self.name("file", frame.as_ref().and_then(|frame| frame.file()));
        self.number("line", frame.as_ref().and_then(|frame| frame.line()));
    }
}

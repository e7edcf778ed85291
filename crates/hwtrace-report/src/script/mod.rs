//! One line for each row, in time order, formatted on all cores.

mod calls;
mod keyed;
mod memo;
mod syntax;
mod text;

use std::convert::Infallible;
use std::hash::{Hash, Hasher};
use std::io::{self, Write};

use hwtrace::pt::BranchKind;
use hwtrace::{
    Address, Batch, BranchRow, Branches, Cpu, Pid, Query, Recording, Row, Run, StackFrame, Stacks,
    Thread,
};

use crate::buffer::Buffer;
use crate::{Format, GapTally, Remarks, checked};
use keyed::Keyed;
use memo::Key;
use syntax::{Csv, Json};
use text::Text;

/// How many bytes the largest tables of ready-made text may each take.
const MEMO_BYTES: usize = 32 << 20;
/// A window's text stays in the processor's cache until it is written.
const WINDOW_ROWS: usize = 2048;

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
    lines: bool,
    inlined: bool,
}

impl Script {
    /// A script in this format.
    pub fn new(format: Format) -> Self {
        Self { format, lines: false, inlined: true }
    }

    /// Adds each instruction's and frame's source file and line, where its binary has DWARF.
    pub fn lines(self, lines: bool) -> Self {
        Self { lines, ..self }
    }

    /// Whether stacks show inlined calls, as they do by default. That needs each binary's DWARF read.
    pub fn inlined(self, inlined: bool) -> Self {
        Self { inlined, ..self }
    }

    /// Writes the rows in large blocks, so `out` needs no buffer.
    pub fn write(&self, query: &Query<'_>, out: impl Write + Send) -> io::Result<Remarks> {
        checked::writing(query.recording(), out, |out| self.write_rows(query, out))
    }

    fn write_rows(&self, query: &Query<'_>, mut out: impl Write + Send) -> io::Result<Remarks> {
        let style =
            Style { recording: query.recording(), lines: self.lines, inlined: self.inlined };
        let remarks = match self.format {
            Format::Text => write_lines(query, Text::new(style), out),
            Format::Jsonl => write_lines(query, Keyed::<Json>::new(style), out),
            Format::Csv => {
                writeln!(out, "{}", keyed::COLUMNS.concat().join(","))?;
                write_lines(query, Keyed::<Csv>::new(style), out)
            }
        };
        Ok(remarks?.explained(query))
    }
}

fn write_lines<'r>(
    query: &Query<'r>,
    formatter: impl Formatter<'r> + Clone + Send + Sync,
    mut out: impl Write + Send,
) -> io::Result<Remarks> {
    let mut gaps = GapTally::default();
    query.map_ordered(
        WINDOW_ROWS,
        || (formatter.clone(), query.recording().stacks()),
        |(formatter, stacks), batch, (text, gaps): &mut (Buffer, GapTally)| {
            text.truncate(0);
            formatter.expect(batch);
            let Ok(()) = batch.try_for_each_run(
                #[inline(always)]
                |run| {
                    match run {
                        Run::Row(row) => {
                            row.as_gap().inspect(|gap| gaps.add(gap));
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

/// What every formatter is made from.
#[derive(Clone, Copy)]
struct Style<'r> {
    recording: &'r Recording<'r>,
    lines: bool,
    inlined: bool,
}

impl Style<'_> {
    /// An instruction's offset in its binary, if it has no symbol to go by.
    fn dso_offset(&self, ip: Option<Address>) -> Option<u64> {
        self.recording.dso_offset(ip).filter(|_| self.recording.symbol(ip).is_none())
    }

    /// The source file and line of an instruction, if they were asked for.
    fn source_line(
        &self,
        location: Option<hwtrace::Location<'_>>,
    ) -> Option<hwtrace::symbols::Frame> {
        location.filter(|_| self.lines)?.source()
    }
}

/// The names of an SPE row's events, some of which depend on the core.
fn event_names(row: &hwtrace::SpeRow) -> Option<impl Iterator<Item = &'static str>> {
    Some(row.events()?.names_for(row.midr()))
}

/// All that decides a row's `pid`, `tid` and `comm`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Who {
    Thread(Thread),
    Process(Option<Pid>),
}

impl Who {
    #[inline(always)]
    fn of(row: &Row) -> Self {
        row.thread().map_or(Self::Process(row.pid()), Self::Thread)
    }
}

/// An SPE row's exception level, operation, events, data source and core, packed so as to hash quickly.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Nature(u64, u64, u64);

impl Nature {
    #[inline(always)]
    fn of(row: &hwtrace::SpeRow) -> Self {
        let (record, events, source) = (row.record(), row.events(), row.record().data_source());
        let (class, payload) =
            record.operation().map_or((u8::MAX, 0), |op| (op.class(), op.payload()));
        let el = record.pc().map_or(u8::MAX, |pc| pc.el());
        let known = u8::from(events.is_some()) | u8::from(source.is_some()) << 1;
        let small = u32::from_le_bytes([class, payload, el, known]);
        Self(
            events.map_or(0, |events| events.bits()),
            source.map_or(0, |source| source.0),
            row.midr().map_or(0, |midr| midr.0) << 32 | u64::from(small),
        )
    }
}

/// All that decides a branch's text, after its opening.
#[derive(Clone, Copy, PartialEq, Eq)]
struct BranchKey {
    ip: Option<Address>,
    target: Option<Address>,
    kind: BranchKind,
    stops: bool,
}

impl BranchKey {
    #[inline(always)]
    fn of(row: &BranchRow) -> Self {
        Self { ip: row.ip(), target: row.target(), kind: row.kind(), stops: row.stops() }
    }
}

impl Hash for BranchKey {
    #[inline(always)]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.ip.inspect(|ip| ip.hash(state));
        state.write_u64(self.target.map_or(0, Address::value));
    }
}

impl Key for Address {}
impl Key for Option<Address> {}
impl Key for (Address, bool) {}
impl Key for BranchKey {}
impl Key for Nature {}
impl Key for Option<usize> {}
impl Key for StackFrame {}
impl Key for Who {}
impl Key for (Who, Cpu, bool) {}

/// A clone is for another thread, and shares the text that has been made.
trait Formatter<'r> {
    /// Gets ready for the rows of a batch.
    fn expect(&mut self, batch: &Batch<'_>);
    fn branches(&mut self, branches: &Branches<'_>, out: &mut Buffer);
    fn row(&mut self, row: &Row, stacks: &mut Stacks<'r>, out: &mut Buffer);
}

/// Visits the SPE rows of a batch, and passes over its runs of branches at no cost.
#[inline(always)]
fn each_spe(batch: &Batch<'_>, mut visit: impl FnMut(&hwtrace::SpeRow)) {
    let Ok(()) = batch.try_for_each_run(
        #[inline(always)]
        |run| {
            if let Run::Row(Row::Spe(row)) = run {
                visit(row);
            }
            Ok::<(), Infallible>(())
        },
    );
}

//! A function's source and instructions, with what each cost.

mod sources;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;

use hwtrace::{Query, Recording};
use hwtrace_analysis::{Annotation, Cost, ListedInstruction, Listing, Rate, Weight};

use crate::buffer::Buffer;
use crate::table::TextColumn;
use crate::views::{file_name, miss_rates, needs_latencies, ratio};
use crate::{Cell, Format, Note, Printable, Remarks, Remedy, Table, checked, disassembly, notes};
use sources::Sources;

/// How many of its heaviest lines open a function's text.
const TOP_LINES: usize = 5;
const PLACE_KEYS: [&str; 8] =
    ["symbol", "dso", "offset", "link_address", "text", "file", "line", "source_text"];
const COST_KEYS: [&str; 12] = [
    "weight",
    "samples",
    "total_latency",
    "total_latency_p50",
    "total_latency_p90",
    "total_latency_p99",
    "total_latency_max",
    "l1_miss_rate",
    "llc_miss_rate",
    "tlb_miss_rate",
    "mispredicted",
    "miss_rate",
];

/// Writes the source lines and instructions of the functions of some name, each with its weight.
///
/// ```
/// use hwtrace_report::{Annotate, Format};
/// # let on_disk = hwtrace_testkit::pt::demo().write();
/// # let finder = hwtrace::Finder::new().symfs(on_disk.symfs());
///
/// let recording = hwtrace::Recording::open(&on_disk)?.with_finder(finder);
/// let mut listing = Vec::new();
/// Annotate::new(["main"]).write(&recording.query(), Format::Text, &mut listing)?;
/// assert!(listing.starts_with(b"main in /"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Annotate {
    names: Vec<String>,
    weight: Weight,
    source_directories: Vec<PathBuf>,
    width: Option<usize>,
}

impl Annotate {
    /// The functions of these names, as [`Annotation::new`] takes them.
    pub fn new(names: impl IntoIterator<Item: Into<String>>) -> Self {
        let names = names.into_iter().map(Into::into).collect();
        Self { names, weight: Weight::default(), source_directories: Vec::new(), width: None }
    }

    /// Says what a row weighs.
    pub fn weight(self, weight: Weight) -> Self {
        Self { weight, ..self }
    }

    /// Seeks source files here, by the end of their paths, before where they were compiled.
    pub fn source_directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.source_directories.push(directory.into());
        self
    }

    /// Narrows the text form until it fits in this many columns.
    pub fn width(self, columns: usize) -> Self {
        Self { width: Some(columns), ..self }
    }

    /// Writes a listing for people, or else a row for each instruction.
    pub fn write(&self, query: &Query<'_>, format: Format, out: impl Write) -> io::Result<Remarks> {
        let recording = query.recording();
        checked::writing(recording, out, |mut out| {
            let annotation = Annotation::new(query, &self.names, self.weight);
            let (listings, mut sources) =
                (annotation.listings(), Sources::new(&self.source_directories));
            if format == Format::Text {
                let mut text = Buffer::default();
                for listing in listings {
                    self.write_text(recording, listing, &mut sources, &mut text);
                }
                out.write_all(&text).and_then(|()| out.flush())?;
            } else {
                let rows = listings
                    .iter()
                    .flat_map(|it| it.instructions().iter().map(move |row| (it, row)));
                let rows = rows.map(|(listing, row)| cells(recording, listing, row, &mut sources));
                Table::new(&[&PLACE_KEYS[..], &COST_KEYS].concat(), rows.collect())
                    .write(format, out)?;
            }
            let notes = self.notes(query, &annotation, &mut sources);
            Ok(Remarks { gaps: annotation.gaps().clone(), notes })
        })
    }

    fn write_text(
        &self,
        recording: &Recording<'_>,
        listing: &Listing<'_>,
        sources: &mut Sources<'_>,
        out: &mut Buffer,
    ) {
        let (function, total) = (listing.function(), listing.cost());
        let [symbol, dso] =
            [function.symbol(), function.dso()].map(|it| Printable(it.unwrap_or_default()));
        let count = match total.totals().samples() {
            0 => format!("{} instructions", total.weight()),
            samples => format!("{samples} samples"),
        };
        out.str(if out.is_empty() { "" } else { "\n" })
            .format(format_args!("{symbol} in {dso}: {count}\n\n"));

        let lines = listing.lines();
        let heaviest = lines.iter().take(TOP_LINES).filter(|(_, cost)| cost.weight() > 0);
        let rows = Vec::from_iter(
            heaviest.map(|(line, cost)| text_row(total, cost, source_line(sources, *line))),
        );
        if !rows.is_empty() {
            self.text_table("heaviest lines", total, rows).write_text("", out);
            out.str("\n");
        }

        let mut rows = Vec::new();
        let digits =
            listing.instructions().last().map_or(0, |last| format!("{:#x}", last.offset()).len());
        for run in listing.instructions().chunk_by(|one, other| one.line() == other.line()) {
            if let Some(line) = run[0].line() {
                let weight = run.iter().map(|row| row.cost().weight()).fold(0, u64::saturating_add);
                let share = (weight > 0).then_some(Cell::Ratio(weight, total.weight()));
                rows.push(vec![source_line(sources, line).into(), share.into()]);
            } else if !rows.is_empty() {
                rows.push(vec!["(no line)".into()]);
            }
            for row in run {
                let code = instruction_text(recording, listing, row).unwrap_or_default();
                rows.push(text_row(
                    total,
                    row.cost(),
                    format!("  {:>#digits$x}  {code}", row.offset()),
                ));
            }
        }
        self.text_table("code", total, rows).write_text("", out);
    }

    fn text_table(&self, title: &'static str, total: &Cost, rows: Vec<Vec<Cell>>) -> Table {
        let columns = vec![
            TextColumn::Titled("line", "line_share"),
            TextColumn::Key("share"),
            if total.totals().samples() > 0 {
                TextColumn::Key("samples")
            } else {
                TextColumn::Titled("count", "weight")
            },
            TextColumn::Titled("p50", "total_latency_p50").medium_priority(),
            TextColumn::Titled("p90", "total_latency_p90").low_priority(),
            TextColumn::Titled("p99", "total_latency_p99").medium_priority(),
            TextColumn::Titled("L1 miss", "l1_miss_rate").medium_priority(),
            TextColumn::Titled("LLC miss", "llc_miss_rate").low_priority(),
            TextColumn::Titled("TLB miss", "tlb_miss_rate").low_priority(),
            TextColumn::Titled("mispredicted", "miss_rate").medium_priority(),
            TextColumn::Titled(title, "code"),
        ];
        let keys = [&["code", "line_share", "share"][..], &COST_KEYS].concat();
        let mut table = Table::new(&keys, rows).with_text(columns);
        (table.width, table.unknown) = (self.width, "");
        table
    }

    fn notes(
        &self,
        query: &Query<'_>,
        annotation: &Annotation<'_>,
        sources: &mut Sources<'_>,
    ) -> Vec<Note> {
        let (recording, listings) = (query.recording(), annotation.listings());
        let mut notes = Vec::from_iter(query.why_empty().iter().map(Note::new));
        if listings.is_empty() && notes.is_empty() {
            let names = self.names.join("` or `");
            let cause = format!("no row lies in a function named `{names}`");
            notes.push(Note::new(cause).with(Remedy::SeeFunctions));
        }
        if query.is_of_flow() {
            notes.extend(notes::of_flow(recording, listings.is_empty(), annotation.gaps()));
        }
        notes.extend(notes::counted_only(
            recording,
            annotation.events(),
            annotation.other_events(),
        ));
        let has_latencies = listings.iter().any(|it| it.cost().totals().total_latency().is_some());
        if self.weight == Weight::Latency && !has_latencies && !query.is_of_flow() {
            notes.extend(needs_latencies(recording));
        }
        let mut stale = BTreeSet::new();
        for listing in listings {
            let (function, rows) = (listing.function(), listing.instructions());
            let dso = function.dso().unwrap_or_default();
            if rows.iter().all(|row| row.instruction().is_none()) {
                notes.push(Note::new(format!(
                    "{dso}: without its code, for x86, arm64 or RISC-V, only the offsets that have \
                     a weight are listed"
                )));
            } else if rows.iter().all(|row| row.line().is_none()) {
                let cause = format!("{dso}: there are no source lines");
                notes.push(Note::new(cause).with(Remedy::ProvideDebugInfo));
            }
            let Some(binary) = function.binary().and_then(|binary| binary.path()) else { continue };
            let files = BTreeSet::from_iter(rows.iter().filter_map(|row| Some(row.line()?.0)));
            stale.extend(files.into_iter().filter(|file| sources.is_newer(file, binary)));
        }
        notes.dedup();
        for file in stale {
            let cause = format!("{file} is newer than its binary, so its lines may have moved");
            notes.push(Note::new(cause));
        }
        notes
    }
}

/// Such as `app.c:12  sum += node->value;`.
fn source_line(sources: &mut Sources<'_>, line: (&str, u32)) -> String {
    format!("{}:{}  {}", file_name(line.0), line.1, sources.line(line).unwrap_or_default())
}

/// Its addresses are the binary's own, or for generated code those at which it ran.
fn instruction_text(
    recording: &Recording<'_>,
    listing: &Listing<'_>,
    row: &ListedInstruction,
) -> Option<String> {
    let instruction = row.instruction()?;
    disassembly::text(
        recording,
        instruction,
        link_address(listing, row).unwrap_or(instruction.address().value()),
    )
}

fn link_address(listing: &Listing<'_>, row: &ListedInstruction) -> Option<u64> {
    Some(listing.function().link_address()?.0.wrapping_add(row.offset()))
}

fn cells(
    recording: &Recording<'_>,
    listing: &Listing<'_>,
    row: &ListedInstruction,
    sources: &mut Sources<'_>,
) -> Vec<Cell> {
    let place: [Cell; PLACE_KEYS.len()] = [
        listing.function().symbol().into(),
        listing.function().dso().into(),
        row.offset().into(),
        link_address(listing, row).map(Cell::Address).into(),
        instruction_text(recording, listing, row).into(),
        row.line().map(|(file, _)| file).into(),
        row.line().map(|(_, line)| line).into(),
        row.line().and_then(|line| sources.line(line)).into(),
    ];
    place.into_iter().chain(cost_cells(listing.cost(), row.cost())).collect()
}

fn text_row(total: &Cost, cost: &Cost, code: String) -> Vec<Cell> {
    let mut cells = vec![code.into()];
    if cost.weight() > 0 || cost.totals().samples() > 0 {
        cells.extend([Cell::Unknown, Cell::Ratio(cost.weight(), total.weight())]);
        cells.extend(cost_cells(total, cost));
    }
    cells
}

fn cost_cells(total: &Cost, cost: &Cost) -> [Cell; COST_KEYS.len()] {
    let [l1, llc, tlb] = miss_rates(cost.totals());
    [
        cost.weight().into(),
        (total.totals().samples() > 0).then_some(cost.totals().samples()).into(),
        cost.totals().total_latency().into(),
        cost.latency_percentile(50).into(),
        cost.latency_percentile(90).into(),
        cost.latency_percentile(99).into(),
        cost.latency_percentile(100).into(),
        l1,
        llc,
        tlb,
        cost.mispredictions().map(Rate::part).into(),
        ratio(cost.mispredictions()),
    ]
}

//! The words of the summary.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::time::Duration;

use hwtrace::abi::AuxFlags;
use hwtrace::{Query, Recording};

use hwtrace_analysis::{Overview, Site, SpeCounts};

use super::report::Report;
use super::{key, needs, sharing, site};
use crate::buffer::Buffer;
use crate::table::{Fields, TextColumn, shortened};
use crate::{Cell, Format, Note, Printable, Remarks, Table, View, checked};

const TOP_FUNCTIONS: usize = 6;
/// How many functions are shown of a recording that has no SPE records.
const PLAIN_FUNCTIONS: usize = 25;
const TITLE_WIDTH: usize = 10;
const VIEWS: [View; 6] =
    [View::Function, View::Instruction, View::Source, View::Sharing, View::Branch, View::Thread];

/// What was recorded and lost, the top functions, and the top finding of each other view, as text.
///
/// Where there are no SPE records, it is the top of [`View::Function`].
///
/// ```
/// # let bytes = hwtrace_testkit::demo().bytes();
/// let recording = hwtrace::Recording::from_bytes(&bytes)?;
/// let mut screen = Vec::new();
/// let summary = hwtrace_report::Summary::new().commands(|view| format!("my-tool {view}"));
/// summary.width(80).write(&recording.query(), &mut screen)?;
/// assert!(String::from_utf8(screen)?.contains("$ my-tool sharing"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Summary {
    width: Option<usize>,
    commands: Vec<(View, String)>,
}

/// A view's top rows in words, or why it has none.
type Finding = Result<Vec<String>, Note>;

impl Summary {
    /// A summary of any width.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shortens names until it fits in this many columns. Commands stay whole, to be copied.
    pub fn width(self, columns: usize) -> Self {
        Self { width: Some(columns), ..self }
    }

    /// Follows each finding with the command of your program that shows all of its view.
    pub fn commands(self, command: impl Fn(View) -> String) -> Self {
        Self { commands: VIEWS.map(|view| (view, command(view))).into(), ..self }
    }

    /// Writes the screen.
    pub fn write(&self, query: &Query<'_>, out: impl Write) -> io::Result<Remarks> {
        checked::writing(query.recording(), out, |out| self.write_screen(query, out))
    }

    fn write_screen(&self, query: &Query<'_>, mut out: impl Write) -> io::Result<Remarks> {
        let recording = query.recording();
        if !needs::is_spe(recording) {
            return self.write_functions(query, out);
        }
        let counts = Overview::of(query)?;
        if counts.functions.is_empty() {
            return self.write_functions(query, out);
        }
        let all = counts.total;
        let mut text = Buffer::default();
        self.line("Recorded", &recorded(recording, &counts, all), &mut text);
        self.line("Lost", &lost(recording, &counts), &mut text);
        let mut table = functions(&counts, all);
        table.width = self.width;
        table.write_text("", text.str("\n"));
        self.command(View::Function, &mut text);
        text.str("\n");
        for (title, view, finding) in [
            ("Latency", View::Instruction, slowest(recording, &counts, all)),
            ("Memory", View::Source, source(recording, &counts)),
            ("Sharing", View::Sharing, contended(recording, &counts)),
            ("Branches", View::Branch, mispredicted(recording, &counts)),
            ("Threads", View::Thread, busiest(recording, &counts, all)),
        ] {
            match finding {
                Ok(lines) => {
                    for (index, words) in lines.iter().enumerate() {
                        self.line(if index == 0 { title } else { "" }, words, &mut text);
                    }
                    self.command(view, &mut text);
                }
                Err(note) => self.line(title, &note.to_string(), &mut text),
            }
        }
        out.write_all(&text)?;
        out.flush().map(|()| counts.gaps.into())
    }

    fn write_functions(&self, query: &Query<'_>, out: impl Write) -> io::Result<Remarks> {
        let mut report = Report::new(View::Function).inclusive(false).top(PLAIN_FUNCTIONS);
        if let Some(width) = self.width {
            report = report.width(width);
        }
        report.write(query, Format::Text, out)
    }

    /// A title and its words, which wrap beside it.
    fn line(&self, mut title: &str, words: &str, out: &mut Buffer) {
        let room = self.width.map_or(usize::MAX, |it| it.saturating_sub(TITLE_WIDTH).max(20));
        let mut lines = Vec::<String>::new();
        for word in Printable(words).to_string().split(' ').map(|word| shortened(word, room)) {
            let fits = |line: &&mut String| {
                unicode_width::UnicodeWidthStr::width(&*format!("{line} {word}")) <= room
            };
            match lines.last_mut().filter(fits) {
                Some(line) => *line += &format!(" {word}"),
                None => lines.push(word),
            }
        }
        for line in lines {
            out.format(format_args!("{:TITLE_WIDTH$}{line}\n", std::mem::take(&mut title)));
        }
    }

    fn command(&self, view: View, out: &mut Buffer) {
        if let Some((_, command)) = self.commands.iter().find(|(of, _)| *of == view) {
            out.format(format_args!("{:TITLE_WIDTH$}$ {}\n", "", Printable(command)));
        }
    }
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64)
}

fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

fn recorded(recording: &Recording<'_>, counts: &Overview<'_>, all: SpeCounts) -> String {
    let mut tids = Vec::from_iter(counts.threads.iter().map(|(thread, _)| thread.tid()));
    tids.sort_unstable();
    tids.dedup();
    let mut words = counted(all.samples, "SPE record");
    if !tids.is_empty() {
        words += &format!(" of {}", counted(tids.len(), "thread"));
    }
    if let Some((first, last)) = recording.time_span().filter(|(first, last)| first < last) {
        words += &format!(", in a recording of {:.1?}", Duration::from_nanos(last.0 - first.0));
    }
    if let Some(host) = &recording.data().metadata().hostname {
        words += &format!(" on {host}");
    }
    match recording.sample_counts().iter().sum::<u64>() {
        0 => words,
        samples => format!("{words}. Left out here: {}", counted(samples, "ordinary sample")),
    }
}

fn lost(recording: &Recording<'_>, counts: &Overview<'_>) -> String {
    let collisions: usize =
        recording.buffers().iter().map(|it| it.flagged(AuxFlags::COLLISION)).sum();
    let collided =
        format!("samples collided in {}, so use a longer period", counted(collisions, "buffer"));
    match (counts.gaps.is_empty(), collisions) {
        (true, 0) => "nothing".to_owned(),
        (true, _) => collided,
        (false, 0) => counts.gaps.to_string(),
        (false, _) => format!("{}; {collided}", counts.gaps),
    }
}

fn functions(counts: &Overview<'_>, all: SpeCounts) -> Table {
    let names = key::functions(counts.functions.iter().map(|&(function, _)| function));
    let rows = counts.functions.iter().take(TOP_FUNCTIONS).map(|(name, totals)| {
        let latency = (all.latency > 0).then_some(totals.latency);
        let share = Cell::Ratio(totals.samples, all.samples);
        names.row(name, [share, totals.samples.into(), latency.into()])
    });
    let mut text = vec![
        TextColumn::Key("share"),
        TextColumn::Key("samples"),
        TextColumn::Mean("mean latency", ["latency", "samples"]),
    ];
    text.extend(names.text.iter().cloned());
    Table::new(&names.keys_around(&["share", "samples", "latency"]), rows.collect()).with_text(text)
}

/// Gives an instruction its name and its line.
fn named(recording: &Recording<'_>, top: Option<(Site, SpeCounts)>) -> Option<(String, SpeCounts)> {
    let (site, totals) = top?;
    let mut cells = Vec::from(site::cells(site, recording));
    cells.push(site::dso_offset(site, recording));
    let keys = [&site::KEYS[..], &["dso_offset"]].concat();
    let row = Fields(&keys, &cells);
    let context = site::source_line(row).map(|it| format!(" ({it})"));
    Some((site::instruction(row)? + &context.unwrap_or_default(), totals))
}

fn slowest(recording: &Recording<'_>, counts: &Overview<'_>, all: SpeCounts) -> Finding {
    let (name, totals) =
        named(recording, counts.slowest).ok_or_else(|| Note::new("no record has one"))?;
    let (share, mean) =
        (percent(totals.latency, all.latency), totals.latency as f64 / totals.samples as f64);
    Ok(vec![format!("{name}: {share} of all latency, {mean:.0} cycles each")])
}

fn source(recording: &Recording<'_>, counts: &Overview<'_>) -> Finding {
    let mut all = SpeCounts::default();
    for (_, totals) in &counts.sources {
        all += *totals;
    }
    let most =
        |cost: fn(&SpeCounts) -> u64| counts.sources.iter().min_by_key(|it| Reverse(cost(&it.1)));
    let ((usual, hits), (costly, waits)) = most(|it| it.samples)
        .zip(most(|it| it.latency))
        .ok_or_else(|| needs::sources(recording))?;
    let (served, waited) =
        (percent(hits.samples, all.samples), percent(waits.latency, all.latency));
    let other = if usual == costly { " and".to_owned() } else { format!("; {costly}") };
    Ok(vec![format!("{usual} served {served} of loads{other} took {waited} of their latency")])
}

/// The top line and, if that is another, the top one that is falsely shared.
fn contended(recording: &Recording<'_>, counts: &Overview<'_>) -> Finding {
    if counts.peer_loads == 0 {
        return Err(needs::peers(recording, !counts.sources.is_empty()));
    }
    let words = |row: Fields<'_>| {
        let subject = row.text("variable").and_then(|_| sharing::subject(row));
        let subject = subject.unwrap_or(format!("line {:#x}", row.number("cache_line")?));
        let loads = counted(row.number("peer_loads")?, "load");
        Some(format!("{subject}: {}, {loads} from another core", sharing::verdict(row)?))
    };
    let rows = Vec::from_iter(counts.lines.iter().map(sharing::row));
    let rows = rows.iter().map(|cells| Fields(&sharing::KEYS, cells));
    let false_row = rows.clone().position(|row| sharing::verdict(row) == Some(sharing::FALSE));
    let shown = rows.enumerate().filter(|&(index, _)| index == 0 || Some(index) == false_row);
    let mut lines = Vec::from_iter(shown.filter_map(|(_, row)| words(row)));
    if lines.is_empty() {
        let loads = counted(counts.peer_loads, "load");
        lines.push(format!("{loads} from another core, but no cache line stands out"));
    }
    lines.extend(needs::stores(recording).map(|note| note.to_string()));
    Ok(lines)
}

fn mispredicted(recording: &Recording<'_>, counts: &Overview<'_>) -> Finding {
    let (name, SpeCounts { branches, mispredicted, .. }) =
        named(recording, counts.most_mispredicted)
            .ok_or_else(|| needs::mispredictions(recording))?;
    Ok(vec![format!(
        "{name}: {mispredicted} of {branches} mispredicted ({})",
        percent(mispredicted, branches)
    )])
}

fn busiest(recording: &Recording<'_>, counts: &Overview<'_>, all: SpeCounts) -> Finding {
    let &(thread, records) =
        counts.threads.first().ok_or_else(|| Note::new("no record's thread is known"))?;
    let (tid, name) = (thread.tid(), recording.thread_name(thread));
    let name = name.map_or(format!("thread {tid}"), |name| format!("{name} (tid {tid})"));
    Ok(vec![format!("{name}: {} of the records", percent(records, all.samples))])
}

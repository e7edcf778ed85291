//! The table of what changed between two recordings.

use std::io::{self, Write};

use hwtrace::{Query, Recording};
use hwtrace_analysis::{self as analysis, Change, Comparable, Event, Function, NamedThread};
use hwtrace_analysis::{Profile, Profiler, Side, Weight};

use super::key::{self, Names};
use super::needs;
use super::ranking::Ranking;
use crate::table::{Fields, Figure, TextColumn};
use crate::{Cell, Format, Note, Remarks, Remedy, View, checked, notes};

/// One view of two recordings, with the largest change first.
///
/// Rows are matched by name, as [`hwtrace_analysis::Diff`] describes.
///
/// ```
/// use hwtrace_report::{Diff, Format, View};
/// # let bytes = hwtrace_testkit::demo().bytes();
/// # let [old, new] = [(); 2].map(|()| hwtrace::Recording::from_bytes(&bytes).unwrap());
///
/// let diff = Diff::new(View::Function).expect("functions have names").top(10);
/// let mut table = Vec::new();
/// diff.write(&old.query(), &new.query(), Format::Text, &mut table)?;
/// assert!(String::from_utf8_lossy(&table).contains("same"));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Diff {
    view: View,
    weight: Weight,
    top: usize,
    width: Option<usize>,
}

impl Diff {
    /// The views whose rows have names that outlast a rebuild or a run.
    pub const VIEWS: &[View] = &[
        View::Function,
        View::Line,
        View::Dso,
        View::Thread,
        View::Cpu,
        View::Source,
        View::Variable,
        View::Node,
    ];

    /// All rows of a view, if it is one of the [`VIEWS`](Self::VIEWS).
    pub fn new(view: View) -> Option<Self> {
        let diff = Self { view, weight: Weight::default(), top: usize::MAX, width: None };
        Self::VIEWS.contains(&view).then_some(diff)
    }

    /// Compares this, in place of the period.
    pub fn weight(self, weight: Weight) -> Self {
        Self { weight, ..self }
    }

    /// Keeps the first rows.
    pub fn top(self, rows: usize) -> Self {
        Self { top: rows, ..self }
    }

    /// Shortens the longest names of the text form until it fits in this many columns.
    pub fn width(self, columns: usize) -> Self {
        Self { width: Some(columns), ..self }
    }

    /// Writes the table. The gaps are those of both recordings.
    pub fn write<'r>(
        &self,
        old: &Query<'r>,
        new: &Query<'r>,
        format: Format,
        out: impl Write,
    ) -> io::Result<Remarks> {
        let write = |out| self.rank([old, new]).write(self.top, self.width, format, out);
        let write = || checked::writing(new.recording(), out, write);
        checked::reading(old.recording(), write).map_err(io::Error::other)?
    }

    fn rank<'r>(&self, queries: [&Query<'r>; 2]) -> Ranking<'r> {
        let both = queries.map(|query| Profiler::new(query).weight(self.weight));
        let (both, recordings) = (both.each_ref(), queries.map(Query::recording));
        let function = |it: &Function<'_>| vec![it.dso().into(), it.symbol().into()];
        let thread = |it: &NamedThread<'_>| vec![it.comm.into()];
        let ranking = match self.view {
            View::Line => table(recordings, both.map(Profiler::lines), key::lines()),
            View::Dso => table(recordings, both.map(Profiler::dsos), key::dsos()),
            View::Thread => {
                table(recordings, both.map(Profiler::threads), Names::new(&["comm"], thread))
            }
            View::Cpu => table(recordings, both.map(Profiler::cpus), key::cpus()),
            View::Source => table(recordings, both.map(Profiler::sources), key::sources()),
            View::Variable => table(recordings, both.map(Profiler::variables), key::variables()),
            View::Node => table(recordings, both.map(Profiler::nodes), key::nodes()),
            _ => table(
                recordings,
                both.map(Profiler::functions),
                Names::new(&["dso", "symbol"], function),
            ),
        };
        let [old, new] = recordings.map(needs::spe_period);
        let mut notes = Vec::new();
        if let (Some(old), Some(new)) = (old, new)
            && old != new
        {
            notes.push(Note::new(format!(
                "SPE sampled every {old} operations and then every {new}, so compare the shares"
            )));
        }
        for (query, side) in queries.into_iter().zip(SIDES) {
            notes.extend(query.why_empty().iter().map(|why| Note::new(format!("{side}: {why}"))));
        }
        ranking.with_note(notes)
    }
}

const SIDES: [&str; 2] = ["the old recording", "the new recording"];

fn table<'r, K: Comparable<'r> + 'r>(
    recordings: [&'r Recording<'r>; 2],
    [old, new]: [Profile<'r, K>; 2],
    names: Names<'r, K>,
) -> Ranking<'r> {
    let mut gaps = old.gaps().clone();
    gaps.merge(new.gaps());
    let is_empty = [&old, &new].map(|profile| profile.events().is_empty());
    let diff = analysis::Diff::new(old, new);

    let mut notes = Vec::new();
    for (side, name) in SIDES.into_iter().enumerate() {
        if is_empty[side] {
            let cause = format!("{name} has no rows in this view");
            notes.push(Note::new(cause).with(Remedy::SeeReport));
        } else if !diff.unpaired[side].is_empty() {
            let events = notes::names(recordings[side], &diff.unpaired[side]);
            let cause = format!("left out of {name}, with nothing to compare it to: {events}");
            notes.push(Note::new(cause));
        }
    }
    let name = |pair: &[Event; 2], side: usize| notes::names(recordings[side], &pair[side..=side]);
    let pairs = diff.events.iter().map(|pair| (name(pair, 0), name(pair, 1)));
    let unlike = pairs.filter(|(old, new)| old != new && is_empty == [false; 2]);
    notes.extend(unlike.map(|(old, new)| Note::new(format!("compared {old} with {new}"))));

    let share = |title, index| TextColumn::Figure(Figure { title, index, decimals: 2, unit: "%" });
    let mut text =
        vec![TextColumn::Signed("change", ["old", "new"]), TextColumn::Computed("", verdict)];
    text.extend(["old", "new"].map(TextColumn::Key));
    text.extend([share("old share", 0).medium_priority(), share("new share", 1).medium_priority()]);
    if diff.events.len() > 1 {
        text.push(TextColumn::Key("event"));
    }
    text.extend(names.text.iter().cloned());
    let keys =
        names.keys_around(&["old", "new", "significant", "old_samples", "new_samples", "event"]);
    let rows = diff.changes.into_iter().map(
        move |Change { key, event, old, new, is_significant, .. }| {
            let is_flow = old.totals.instructions().or(new.totals.instructions()).is_some();
            let samples = |side: Side| Cell::from((!is_flow).then(|| side.totals.samples()));
            let (weights, flag) =
                ([old.weight.into(), new.weight.into()], Cell::Flag(is_significant));
            let counts =
                weights.into_iter().chain([flag, samples(old), samples(new), event.into()]);
            Ok((names.row(&key, counts), vec![Some(100.0 * old.share), Some(100.0 * new.share)]))
        },
    );
    Ranking::of_rows(&keys, rows, gaps).with_text(text).with_note(notes)
}

/// Such as `+35%`, or `(noise)` where the counts are too small to tell.
fn verdict(row: Fields<'_>) -> Option<String> {
    Some(match (row.number("old")?, row.number("new")?) {
        (old, new) if old == new => "same".to_owned(),
        _ if row.get("significant") == Some(&Cell::Flag(false)) => "(noise)".to_owned(),
        (0, _) => "new".to_owned(),
        (_, 0) => "gone".to_owned(),
        (old, new) => format!("{:+.1}%", 100.0 * (new as f64 / old as f64 - 1.0)),
    })
}

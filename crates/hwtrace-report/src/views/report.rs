use std::io::{self, Write};

use hwtrace::Query;

use hwtrace_analysis::{Profile, Profiler, Weight};

use super::key::{self, Names};
use super::profile::Context;
use super::ranking::Ranking;
use super::{branch, calls, edge, field, latency, needs, sharing};
use crate::{Format, GapTally, Note, Remarks, Remedy, Table, View, checked};

/// One view of a recording. The result does not depend on the number of threads.
///
/// A sample weighs its period, and each event's rows are ranked apart. Rows that tie are ordered by name.
///
/// ```
/// use hwtrace_report::{Format, Report, View};
/// # let bytes = hwtrace_testkit::demo().bytes();
///
/// let recording = hwtrace::Recording::from_bytes(&bytes)?;
/// let mut text = Vec::new();
/// Report::new(View::Thread).top(3).write(&recording.query(), Format::Csv, &mut text)?;
/// assert_eq!(String::from_utf8(text)?.lines().count(), 4);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Report {
    view: View,
    weight: Option<Weight>,
    top: usize,
    width: Option<usize>,
    inclusive: bool,
}

impl Report {
    /// All rows of a view.
    pub fn new(view: View) -> Self {
        Self { view, weight: None, top: usize::MAX, width: None, inclusive: true }
    }

    /// Ranks by this. The default is the latency for instructions, and otherwise the period.
    pub fn weight(self, weight: Weight) -> Self {
        Self { weight: Some(weight), ..self }
    }

    /// Keeps the first rows, and spends no time on naming the others.
    pub fn top(self, rows: usize) -> Self {
        Self { top: rows, ..self }
    }

    /// Shortens the longest names of the text form until it fits in this many columns.
    pub fn width(self, columns: usize) -> Self {
        Self { width: Some(columns), ..self }
    }

    /// Whether functions have their inclusive weight where there are stacks or flow, as by default.
    /// Without it, no stack is followed or unwound.
    pub fn inclusive(self, inclusive: bool) -> Self {
        Self { inclusive, ..self }
    }

    /// The table, and the gaps that lay among the rows.
    pub fn table(&self, query: &Query<'_>) -> (Table, GapTally) {
        self.rank(query).into_table(self.top, self.width)
    }

    /// Writes the table. JSON lines and CSV are written as their rows are named.
    pub fn write(&self, query: &Query<'_>, format: Format, out: impl Write) -> io::Result<Remarks> {
        let write = |out| self.rank(query).write(self.top, self.width, format, out);
        checked::writing(query.recording(), out, write)
    }

    fn rank<'r>(&self, query: &Query<'r>) -> Ranking<'r> {
        let (recording, view) = (query.recording(), self.view);
        let mut all = Profiler::new(query);
        if let Some(weight) = self.weight {
            all = all.weight(weight);
        }
        let top = all.clone().top(self.top);
        let ranks_flow = matches!(
            view,
            View::Function
                | View::Line
                | View::Dso
                | View::Thread
                | View::Cpu
                | View::Edge
                | View::Caller
                | View::Callee
                | View::Tree
                | View::Duration
        );
        let context = Context {
            recording,
            is_of_flow: query.is_of_flow() && ranks_flow,
            weight: self.weight,
        };
        let ranking = match view {
            View::Function if self.inclusive && calls::has_stacks(query) => {
                calls::functions(context, query, all.functions())
            }
            View::Caller | View::Callee => calls::neighbours(query, view, self.weight),
            View::Tree => calls::tree(query, self.weight, self.top),
            View::Duration => calls::durations(query, self.top),
            View::Function => context.functions(all.functions()),
            View::Line => {
                context.table_or(all.lines(), key::lines(), |it| it.file.is_some(), needs::lines())
            }
            View::Dso => context.table(top.dsos(), key::dsos()),
            View::Thread => context.table(top.threads(), key::threads()),
            View::Cpu => context.table_or(all.cpus(), key::cpus(), Option::is_some, needs::cpus()),
            View::Instruction => latency::instructions(context, top.instructions()),
            View::Source => latency::sources(context, top.sources()),
            View::Variable => of_data(context, top.variables(), key::variables()),
            View::Field => field::table(context, all.fields()),
            View::Page => of_data(context, top.pages(), key::pages()),
            View::Node => match all.nodes() {
                nodes if nodes.len() == 0 => of_data(context, nodes, key::nodes()),
                nodes => {
                    context.table_or(nodes, key::nodes(), Option::is_some, needs::nodes(recording))
                }
            },
            View::Sharing => sharing::table(recording, top.sharing()),
            View::Branch => branch::table(recording, top.branches()),
            View::Edge => edge::table(recording, top.edges()),
        };
        let mut notes = Vec::new();
        if query.is_of_flow() && !ranks_flow {
            notes.push(Note::new(
                "left out: the trace, which the views `function`, `thread` and `edge` rank",
            ));
        }
        let has_own_rank =
            matches!(view, View::Sharing | View::Branch | View::Edge | View::Duration);
        if has_own_rank && self.weight.is_some() {
            let cause = format!("a weight has no effect on the view `{view}`");
            notes.push(Note::new(cause).with(Remedy::OmitWeight));
        }
        // A caller has a row though none of its own instructions was sampled.
        if ranking.is_empty() {
            notes.extend(query.why_empty().iter().map(Note::new));
        }
        ranking.with_note(notes)
    }
}

/// The table of a view that takes data addresses.
fn of_data<'r, K: 'r>(
    context: Context<'r>,
    profile: Profile<'r, K>,
    names: Names<'r, K>,
) -> Ranking<'r> {
    let note = profile.events().is_empty().then(|| needs::addresses(context.recording));
    context.table(profile, names).with_note(note)
}

use std::io::{self, Write};

use hwtrace::Query;

use super::ranking::Ranking;
use super::{branch, flow, function, instruction, sharing, source, thread};
use crate::spill::Spill;
use crate::{Format, GapTally, Remarks, Table, View, checked};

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
    top: usize,
    width: Option<usize>,
}

impl Report {
    /// All rows of a view.
    pub fn new(view: View) -> Self {
        Self { view, top: usize::MAX, width: None }
    }

    /// Keeps the first rows, and spends no time on naming the others.
    pub fn top(self, rows: usize) -> Self {
        Self { top: rows, ..self }
    }

    /// Shortens the longest names of the text form until it fits in this many columns.
    pub fn width(self, columns: usize) -> Self {
        Self { width: Some(columns), ..self }
    }

    /// The table, and the gaps that lay among the rows.
    pub fn table(&self, query: &Query<'_>) -> (Table, GapTally) {
        let spill = Spill::default();
        let (mut table, gaps) = self.rank(query, &spill).into_table(self.top, self.width);
        table.notes.extend(spill.check().err().map(|error| error.to_string()));
        (table, gaps)
    }

    /// Writes the table. JSON lines and CSV are written as their rows are named.
    pub fn write(&self, query: &Query<'_>, format: Format, out: impl Write) -> io::Result<Remarks> {
        let spill = Spill::default();
        let write = |out| self.rank(query, &spill).write(self.top, self.width, format, out);
        let remarks = checked::writing(query.recording(), out, write)?;
        spill.check().map(|()| remarks)
    }

    fn rank<'r>(&self, query: &Query<'r>, spill: &'r Spill) -> Ranking<'r> {
        let is_of_flow = query.is_of_flow();
        let ranking = match self.view {
            View::Function if is_of_flow => flow::functions(query),
            View::Function => function::rank(query),
            View::Instruction => instruction::rank(query, spill, self.top),
            View::Source => source::rank(query, spill),
            View::Sharing => sharing::view::rank(query, spill, self.top),
            View::Branch => branch::rank(query),
            View::Edge => flow::edges(query),
            View::Thread if is_of_flow => flow::threads(query),
            View::Thread => thread::rank(query),
        };
        let omits_flow =
            is_of_flow && !matches!(self.view, View::Function | View::Edge | View::Thread);
        let note = "left out: the trace, which `--by function`, `thread` and `edge` rank";
        let unmatched = query.why_empty();
        ranking
            .with_note(omits_flow.then_some(note))
            .with_note(unmatched.iter().map(ToString::to_string))
    }
}

use hwtrace::Query;

use hwtrace_analysis::GapTally;

/// What a reader of a report or an export should be told beside it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remarks {
    /// The gaps that lay among the rows.
    pub gaps: GapTally,
    /// What was left out and why, such as the recording option that a view needs.
    pub notes: Vec<String>,
}

impl Remarks {
    /// Adds what there was to match, if the query's filter kept nothing.
    pub(crate) fn explained(mut self, query: &Query<'_>) -> Self {
        self.notes.extend(query.why_empty().iter().map(ToString::to_string));
        self
    }
}

impl From<GapTally> for Remarks {
    fn from(gaps: GapTally) -> Self {
        Self { gaps, notes: Vec::new() }
    }
}

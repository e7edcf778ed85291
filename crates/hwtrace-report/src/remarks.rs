use std::fmt;

use hwtrace::Query;
use hwtrace_analysis::GapTally;

use crate::Remedy;

/// What a reader of a report or an export should be told beside it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remarks {
    /// The gaps that lay among the rows.
    pub gaps: GapTally,
    /// What was left out and why, such as the kind of recording that a view needs.
    pub notes: Vec<Note>,
}

impl Remarks {
    /// Adds what there was to match, if the query's filter kept nothing.
    pub(crate) fn explained(mut self, query: &Query<'_>) -> Self {
        self.notes.extend(query.why_empty().iter().map(Note::new));
        self
    }
}

impl From<GapTally> for Remarks {
    fn from(gaps: GapTally) -> Self {
        Self { gaps, notes: Vec::new() }
    }
}

/// One thing to tell the user. It prints as its cause and then its remedy, and names no program's options.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    cause: String,
    remedy: Option<Remedy>,
}

impl Note {
    pub(crate) fn new(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), remedy: None }
    }

    pub(crate) fn with(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    /// What happened, in words.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What to do about it, where each program has its own way to do that.
    pub fn remedy(&self) -> Option<&Remedy> {
        self.remedy.as_ref()
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.remedy {
            Some(remedy) => write!(f, "{}; {remedy}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

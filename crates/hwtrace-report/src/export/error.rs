use std::io;
use std::path::PathBuf;

use hwtrace::Query;

use crate::{ExportFormat, Note};

/// Why nothing was exported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// The recording lacks what the format is made from. The first note says what, and any others why.
    #[error("{}", Vec::from_iter(.0.iter().map(Note::to_string)).join("; "))]
    Unsuitable(Vec<Note>),
    /// This crate was built without the feature of the format's name.
    #[error("`{0}` needs hwtrace-report's feature of that name")]
    NotBuilt(ExportFormat),
    /// The output would have replaced the recording, or a part of it.
    #[error("{} is the recording itself", .0.display())]
    IsRecording(PathBuf),
    /// A file was overwritten or shortened while it was being read.
    #[error("{0}")]
    Changed(hwtrace::Error),
    /// The output, or a temporary file, could not be written.
    #[error("cannot write the output: {0}")]
    Write(io::Error),
    /// The file or folder could not be made.
    #[error("cannot write {}: {cause}", path.display())]
    #[non_exhaustive]
    Save {
        /// The name that it was to have.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
}

impl ExportError {
    pub(super) fn unsuitable(cause: impl ToString) -> Self {
        Self::Unsuitable(vec![Note::new(cause)])
    }

    /// Adds the causes that any format may have for finding nothing.
    pub(super) fn explained(mut self, query: &Query<'_>) -> Self {
        if let Self::Unsuitable(notes) = &mut self {
            notes.extend(query.why_empty().iter().map(Note::new));
        }
        self
    }
}

// Each message holds its cause, so none has a `source` that would be printed again.
impl From<io::Error> for ExportError {
    fn from(cause: io::Error) -> Self {
        Self::Write(cause)
    }
}

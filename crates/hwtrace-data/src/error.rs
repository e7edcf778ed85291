use std::io;
use std::path::{Path, PathBuf};

use hwtrace_file::Change;

use crate::wrapper::Wrapper;

/// Why a recording cannot be read, or no longer. It prints as one line that names the file and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{}{kind}", prefix(.path.as_deref()))]
pub struct Error {
    path: Option<PathBuf>,
    kind: ErrorKind,
}

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The system could not open or read it.
    #[error("{0}")]
    Io(io::Error),
    /// Piped or compressed data could not be put in a temporary file.
    #[error("cannot write a temporary file ({0}); set TMPDIR to a directory with room")]
    Spool(io::Error),
    /// It is compressed or piped, and the crate was built without its feature `unpack`.
    #[error("compressed or piped data needs the Cargo feature `unpack`")]
    UnpackIsOff,
    /// It has no bytes.
    #[error("it is empty")]
    Empty,
    /// It is a file of another kind. The text says what it looks like.
    #[error("not a perf.data: {0}")]
    NotPerfData(&'static str),
    /// It is a compressed file of another kind.
    #[error("not a perf.data: unpacked with {wrapper}, {what}")]
    #[non_exhaustive]
    WrapsOther {
        /// How it is compressed.
        wrapper: Wrapper,
        /// What its contents look like.
        what: &'static str,
    },
    /// It was compressed whole, and not even its header can be had.
    #[error("cannot unpack it with {wrapper}: {cause}")]
    #[non_exhaustive]
    Wrapper {
        /// How it is compressed.
        wrapper: Wrapper,
        /// The decoder's complaint, or the limit that was passed.
        cause: String,
    },
    /// Another program changed it after it was opened, so what was read may be wrong.
    #[error("{0}")]
    Changed(Change),
    /// It is a directory, but not one that `perf record` made.
    #[error("not a perf.data: it is a directory with no file named `data` or `snapshot.ini` in it")]
    NotPerfDirectory,
    /// It is a snapshot none of whose trace can be read. The text names the file and the cause.
    #[error("{0}")]
    Snapshot(String),
    /// It was to be bare trace, but is a file of another kind. The text says what it looks like.
    #[error("not bare trace: {0}")]
    NotBareTrace(&'static str),
    /// A part that nothing can be read without is damaged.
    #[error("the header at byte {offset} is damaged: {cause}")]
    #[non_exhaustive]
    Header {
        /// Where that part starts.
        offset: u64,
        /// What is wrong with it.
        cause: hwtrace_abi::Error,
    },
    /// It was to be read as it arrives, but is in the file form, which has its description at the end.
    #[error("it is in the file form, and only the pipe form can be read as a stream")]
    NotPipe,
    /// It has no event, so its records have no known layout.
    #[error("it describes no events, so it was probably cut off within its header")]
    NoEvents,
}

impl Error {
    /// The file or directory, if the recording came from one.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.kind
    }

    /// Names the file, unless the error already names one.
    #[must_use]
    pub fn in_file(mut self, path: impl AsRef<Path>) -> Self {
        self.path.get_or_insert_with(|| path.as_ref().to_owned());
        self
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self { path: None, kind }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        ErrorKind::Io(error).into()
    }
}

fn prefix(path: Option<&Path>) -> String {
    path.map_or_else(String::new, |path| format!("{}: ", path.display()))
}

//! Failures, and lines on standard error.

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};

use hwtrace_report::Printable;

pub(crate) type Failure = Box<dyn Error>;

/// The outcome of writing to standard output: `None` if the reader has all it wants, as with `| head`.
pub(crate) fn written<T>(outcome: io::Result<T>) -> Result<Option<T>, Failure> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(None),
        Err(error) => Err(format!("cannot write the output: {error}").into()),
    }
}

/// One line on standard error. If that is closed, there is nobody to tell.
pub(crate) fn say(message: impl Display) {
    _ = writeln!(io::stderr(), "hwtrace: {}", Printable(message));
}

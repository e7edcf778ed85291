//! A recording that goes to a function, with no file between.

use std::io::{self, BufWriter, Write};
use std::{error, fmt};

use crate::{Error, Ready, Session};

/// Small writes are gathered up to this, or to the end of their round.
const BUFFER: usize = 256 << 10;

/// The function that a [`Session`] writes to. See [`Ready::start_callback`].
pub struct Callback<F> {
    take: F,
    has_failed: bool,
}

impl Ready {
    /// Starts recording, and calls `take` with the bytes of the pipe form as they come.
    ///
    /// It is called from this method and from the session's own, at least ten times a second while
    /// the session is stepped. A slice may end within a record. Nothing is queued: while `take` is
    /// busy the kernel's rings fill, and what does not fit is [counted](crate::Summary) and marked
    /// in the stream. An error ends the recording, as [`Error::Output`].
    ///
    /// ```no_run
    /// use std::process::Command;
    /// use hwtrace_record::Recorder;
    ///
    /// let (sender, receiver) = std::sync::mpsc::sync_channel(16);
    /// std::thread::spawn(move || receiver.iter().for_each(|bytes: Vec<u8>| drop(bytes)));
    /// let ready = Recorder::new().command(Command::new("make")).open()?;
    /// let (_, summary) = ready.start_callback(|bytes| sender.send(bytes.to_vec()))?.run()?;
    /// # Ok::<(), hwtrace_record::Error>(())
    /// ```
    pub fn start_callback<F, E>(self, take: F) -> Result<Session<BufWriter<Callback<F>>>, Error>
    where
        F: FnMut(&[u8]) -> Result<(), E>,
        E: Into<Box<dyn error::Error + Send + Sync>>,
    {
        self.start_pipe(BufWriter::with_capacity(BUFFER, Callback { take, has_failed: false }))
    }
}

impl<F, E> Write for Callback<F>
where
    F: FnMut(&[u8]) -> Result<(), E>,
    E: Into<Box<dyn error::Error + Send + Sync>>,
{
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A buffer that is dropped offers its bytes again.
        if self.has_failed {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let outcome = (self.take)(bytes);
        self.has_failed = outcome.is_err();
        outcome.map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<F> fmt::Debug for Callback<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Callback").finish_non_exhaustive()
    }
}

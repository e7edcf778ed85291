//! Keeps what was made from a changed file from passing for a result.

use std::io::{self, Write};
use std::panic::{self, AssertUnwindSafe};
use std::time::Instant;

use hwtrace::Recording;

/// The work between two checks is this many times that of a check, which grows with the files.
const WORK_PER_CHECK: u32 = 100;

/// Runs `read`, unless the recording turns out to have changed meanwhile.
pub(crate) fn reading<T>(
    recording: &Recording<'_>,
    read: impl FnOnce() -> T,
) -> Result<T, hwtrace::Error> {
    reading_all(&[recording], read)
}

/// The same for several recordings.
pub(crate) fn reading_all<T>(
    recordings: &[&Recording<'_>],
    read: impl FnOnce() -> T,
) -> Result<T, hwtrace::Error> {
    // Code that reads the same bytes twice may rely on their being the same.
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    recordings.iter().try_for_each(|recording| recording.check())?;
    Ok(outcome.unwrap_or_else(|cause| panic::resume_unwind(cause)))
}

/// The same for work that writes as it goes. A change is an error that holds a [`hwtrace::Error`].
pub(crate) fn writing<'r, W: Write, T>(
    recording: &'r Recording<'r>,
    out: W,
    write: impl FnOnce(Checked<'r, W>) -> io::Result<T>,
) -> io::Result<T> {
    reading(recording, || write(Checked::new(recording, out))).map_err(io::Error::other)?
}

/// Output that stops soon after the recording has changed.
pub(crate) struct Checked<'r, W> {
    recording: &'r Recording<'r>,
    out: W,
    due: Instant,
}

impl<'r, W> Checked<'r, W> {
    pub(crate) fn new(recording: &'r Recording<'r>, out: W) -> Self {
        Self { recording, out, due: Instant::now() }
    }
}

impl<W: Write> Write for Checked<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let now = Instant::now();
        if now >= self.due {
            self.recording.check().map_err(io::Error::other)?;
            self.due = now + now.elapsed() * WORK_PER_CHECK;
        }
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

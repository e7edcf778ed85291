//! Feeds a [`Live`] from a reader.

use std::io::{self, Read};
use std::iter::FusedIterator;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use hwtrace_data::{Error, PerfData, Pipe};

use super::stream::Live;
use crate::recording::Recording;

/// Bytes are gathered for this long, or up to this size, before rows are taken.
const GATHERING: Duration = Duration::from_millis(25);
const GATHERED_BYTES: usize = 8 << 20;
/// The reader's thread gets no further ahead than so many reads, of at most this size.
const READS_AHEAD: usize = 8;
const READ_BYTES: usize = 1 << 20;

/// The recordings of a stream, from [`Live::read`].
pub struct Recordings {
    live: Live,
    input: Input,
    /// It comes after the rows that were read before it.
    error: Option<Error>,
}

enum Input {
    Unread(Box<dyn Read + Send>),
    Open(Receiver<io::Result<Vec<u8>>>),
    Ended,
}

impl Live {
    /// Reads a stream, such as standard input, and gives its recordings as they are settled.
    ///
    /// A thread reads a little ahead, and ends with the input or at its first read after the iterator
    /// is dropped. Anything but the pipe form is [read to its end](Recording::from_reader), and
    /// comes as one recording, or is an error if [intervals](Self::interval) were asked for.
    ///
    /// ```no_run
    /// for recording in hwtrace::Live::new().read(std::io::stdin()) {
    ///     let recording = recording?;
    ///     for row in recording.rows() {
    ///         println!("{:?} {:?}", row.time(), recording.symbol(row.ip()));
    ///     }
    /// }
    /// # Ok::<(), hwtrace::Error>(())
    /// ```
    pub fn read(self, input: impl Read + Send + 'static) -> Recordings {
        Recordings { live: self, input: Input::Unread(Box::new(input)), error: None }
    }
}

impl Recordings {
    /// Gives a recording if the input is no pipe.
    fn start(
        &mut self,
        mut input: impl Read + Send + 'static,
    ) -> Result<Option<Recording<'static>>, Error> {
        let mut head = Vec::new();
        input.by_ref().take(Pipe::HEADER_SIZE as u64).read_to_end(&mut head)?;
        if !Pipe::starts(&head) && self.live.interval.is_none() {
            let mut recording = Recording::new(PerfData::from_reader(head.chain(input))?);
            recording.machine.set_supplier(self.live.supplier.clone());
            return Ok(Some(recording));
        }
        self.live.push(&head)?;
        let (sender, receiver) = mpsc::sync_channel(READS_AHEAD);
        thread::Builder::new().name("hwtrace-read".into()).spawn(move || {
            let mut buffer = vec![0; READ_BYTES];
            loop {
                let read = match input.read(&mut buffer) {
                    Ok(0) => return,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|length| buffer[..length].to_vec()),
                };
                let has_failed = read.is_err();
                if sender.send(read).is_err() || has_failed {
                    return;
                }
            }
        })?;
        self.input = Input::Open(receiver);
        Ok(None)
    }

    /// Waits for bytes, and pushes them with those that follow at once.
    fn gather(&mut self, reads: Receiver<io::Result<Vec<u8>>>) -> Result<(), Error> {
        let mut next = reads.recv().map_err(RecvTimeoutError::from);
        let (deadline, mut size) = (Instant::now() + GATHERING, 0);
        loop {
            match next {
                Ok(Ok(bytes)) => {
                    self.live.push(&bytes)?;
                    size += bytes.len();
                }
                Ok(Err(error)) => {
                    _ = self.live.end();
                    return Err(error.into());
                }
                Err(RecvTimeoutError::Disconnected) => return self.live.end(),
                Err(RecvTimeoutError::Timeout) => break,
            }
            if size >= GATHERED_BYTES {
                break;
            }
            next = reads.recv_timeout(deadline.saturating_duration_since(Instant::now()));
        }
        self.input = Input::Open(reads);
        Ok(())
    }
}

impl Iterator for Recordings {
    type Item = Result<Recording<'static>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(recording) = self.live.take() {
                return Some(Ok(recording));
            }
            match std::mem::replace(&mut self.input, Input::Ended) {
                Input::Unread(input) => {
                    if let Some(whole) = self.start(input).transpose() {
                        return Some(whole);
                    }
                }
                Input::Open(reads) => self.error = self.gather(reads).err(),
                Input::Ended => return self.error.take().map(Err),
            }
        }
    }
}

impl FusedIterator for Recordings {}

impl fmt::Debug for Recordings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recordings").field("live", &self.live).finish_non_exhaustive()
    }
}

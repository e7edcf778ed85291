//! Ends a stream on a signal, so that the rows in hand are still printed.
//!
//! Ctrl-C reaches the recorder too, which then sends its last records.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use hwtrace::data::Pipe;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc::{SIGHUP, SIGINT, SIGTERM};
use nix::poll::{PollFd, PollFlags, poll};
use signal_hook::{flag, low_level};

use crate::live::was_ignored;

/// How long the recorder has to end the stream itself.
const GRACE: Duration = Duration::from_secs(1);
const TICK_MILLIS: u8 = 100;

/// An input that ends soon after a signal, once it has turned out to be the pipe form.
pub(super) struct Watched {
    file: File,
    head: Vec<u8>,
    signal: Signal,
    deadline: Option<Instant>,
}

/// The number of the signal that has come, or 0.
#[derive(Clone, Default)]
pub(super) struct Signal(Arc<AtomicUsize>);

pub(super) fn watch(file: File) -> (Watched, Signal) {
    // A larger pipe lets the recorder go on while rows are being made. Anything else refuses.
    _ = fcntl(&file, FcntlArg::F_SETPIPE_SZ(1 << 20));
    let signal = Signal::default();
    (Watched { file, head: Vec::new(), signal: signal.clone(), deadline: None }, signal)
}

impl Signal {
    /// A second signal ends the program at once.
    fn catch(&self) -> io::Result<()> {
        let has_come = Arc::new(AtomicBool::new(false));
        for signal in [SIGHUP, SIGINT, SIGTERM].into_iter().filter(|&it| !was_ignored(it)) {
            flag::register_conditional_default(signal, has_come.clone())?;
            flag::register(signal, has_come.clone())?;
            flag::register_usize(signal, self.0.clone(), signal as usize)?;
        }
        Ok(())
    }

    /// Ends the program as the signal would have, if one has come.
    pub(super) fn pass_on(self) -> io::Result<()> {
        match self.0.load(Relaxed) {
            0 => Ok(()),
            signal => low_level::emulate_default_handler(signal as i32),
        }
    }
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.signal.0.load(Relaxed) != 0
                && Instant::now() > *self.deadline.get_or_insert_with(|| Instant::now() + GRACE)
            {
                return Ok(0);
            }
            if poll(&mut [PollFd::new(self.file.as_fd(), PollFlags::POLLIN)], TICK_MILLIS)? > 0 {
                break;
            }
        }
        let length = self.file.read(buffer)?;
        if let missing @ 1.. = Pipe::HEADER_SIZE - self.head.len() {
            self.head.extend(&buffer[..length.min(missing)]);
            if Pipe::starts(&self.head) {
                self.signal.catch()?;
            }
        }
        Ok(length)
    }
}

//! The signals that end a recording or take a snapshot, and those that the caller had ignored.

#![allow(unsafe_code, reason = "dispositions can be read and passed on in no other way")]

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{io, mem, ptr};

use nix::libc::{self, SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGUSR2, SIGXFSZ, c_int};
use signal_hook::iterator::{SignalsInfo, exfiltrator::WithRawSiginfo};

/// A bit for each signal that was ignored when the program began.
static IGNORED: AtomicU32 = AtomicU32::new(0);

/// It runs before `main`, since Rust's runtime then ignores SIGPIPE whatever the caller did.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_IGNORED: extern "C" fn() = note_ignored;

extern "C" fn note_ignored() {
    for signal in [SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGCHLD] {
        // SAFETY: all zeros are a valid `sigaction`, and with no new action the call only reads.
        let handler = unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &raw mut action);
            action.sa_sigaction
        };
        IGNORED.fetch_or(u32::from(handler == libc::SIG_IGN) << signal, Relaxed);
    }
}

pub(crate) fn was_ignored(signal: c_int) -> bool {
    IGNORED.load(Relaxed) & 1 << signal != 0
}

/// Has the command ignore what it would if the caller ran it, and keeps its exit status for us.
pub(super) fn pass_on_ignored(command: &mut Command) {
    if was_ignored(SIGCHLD) {
        // SAFETY: it installs no handler. While SIGCHLD is ignored, the kernel keeps no exit status.
        unsafe { libc::signal(SIGCHLD, libc::SIG_DFL) };
    }
    // The others are inherited, as the command is forked before they are caught.
    let ignore_again = || {
        for signal in [SIGPIPE, SIGCHLD].into_iter().filter(|&signal| was_ignored(signal)) {
            // SAFETY: it installs no handler.
            unsafe { libc::signal(signal, libc::SIG_IGN) };
        }
        Ok(())
    };
    // SAFETY: the closure calls only `signal`, which is async-signal-safe, and allocates nothing.
    unsafe { command.pre_exec(ignore_again) };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Request {
    Stop,
    Snapshot,
}

pub(super) struct Signals(SignalsInfo<WithRawSiginfo>);

impl Signals {
    pub(super) fn catch() -> io::Result<Self> {
        let unless_ignored = [SIGHUP, SIGTERM].into_iter().filter(|&signal| !was_ignored(signal));
        // With SIGXFSZ caught, a limit on the file's size fails a write, as a full disk does.
        SignalsInfo::new(unless_ignored.chain([SIGINT, SIGUSR2, SIGXFSZ])).map(Self)
    }

    /// What the signals since the last call ask for. Stopping takes a snapshot too.
    pub(super) fn request(&mut self) -> Option<Request> {
        let mut request = None;
        for info in self.0.pending() {
            match info.si_signo {
                SIGXFSZ => {}
                SIGUSR2 => request = Some(Request::Snapshot),
                // A script's shell ignores SIGINT for a job in the background, to keep the terminal's
                // Ctrl-C from it. The script still ends the recording with `kill -INT`.
                SIGINT if was_ignored(SIGINT) && info.si_code == libc::SI_KERNEL => {}
                _ => return Some(Request::Stop),
            }
        }
        request
    }
}

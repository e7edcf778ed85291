//! A command that has a process id but has not yet run, so that events can be opened on it first.

#![allow(unsafe_code, reason = "running code between fork and exec cannot be done without it")]

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Command, ExitStatus};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hwtrace_abi::Pid;
use nix::sys::signal::{Signal, kill};

use crate::Error;

/// How long a command may take to end of its own accord, as after a Ctrl-C that it also received.
const GRACE: Duration = Duration::from_millis(500);
/// How long it may take after SIGTERM, before it is left to itself.
const TIMEOUT: Duration = Duration::from_secs(5);

/// If it is dropped, the process ends without running the command.
#[derive(Debug)]
pub(crate) struct HeldChild {
    program: String,
    pid: Pid,
    gate: UnixStream,
    /// `spawn` returns only after the exec, so it waits on a thread of its own.
    spawner: Option<JoinHandle<io::Result<process::Child>>>,
}

impl HeldChild {
    pub(crate) fn spawn(command: Command) -> Result<Self, Error> {
        let program = command.get_program().to_string_lossy().into_owned();
        Self::fork(command, program.clone()).map_err(|cause| Error::Command { program, cause })
    }

    fn fork(mut command: Command, program: String) -> io::Result<Self> {
        let (mut gate, mut far_side) = UnixStream::pair()?;
        let near_side = gate.as_raw_fd();
        let wait_at_gate = move || {
            // With its own copy closed, the child sees the end of the stream if we die.
            nix::unistd::close(near_side)?;
            let id = process::id().to_ne_bytes();
            if far_side.write_all(&id).and_then(|()| far_side.read_exact(&mut [0])).is_err() {
                // Returning an error would abort loudly if nobody is left to take it.
                // SAFETY: `_exit` is async-signal-safe, and runs none of the parent's exit handlers.
                unsafe { nix::libc::_exit(1) }
            }
            Ok(())
        };
        // SAFETY: the closure calls only close, getpid, send, recv and _exit, which are async-signal-safe,
        // and allocates nothing. The descriptor that it closes is the child's copy of `gate`.
        unsafe { command.pre_exec(wait_at_gate) };
        let spawner = thread::Builder::new().spawn(move || command.spawn())?;
        let mut pid = [0; 4];
        match gate.read_exact(&mut pid) {
            Ok(()) => Ok(Self {
                program,
                pid: Pid(u32::from_ne_bytes(pid)),
                gate,
                spawner: Some(spawner),
            }),
            Err(error) => Err(join(spawner).err().unwrap_or(error)),
        }
    }

    pub(crate) fn pid(&self) -> Pid {
        self.pid
    }

    /// Lets the process run the command.
    pub(crate) fn release(mut self) -> Result<RunningChild, Error> {
        let spawned = self
            .gate
            .write_all(&[1])
            .and_then(|()| self.spawner.take().map_or(Err(io::ErrorKind::NotFound.into()), join));
        let failure = |cause| Error::Command { program: self.program.clone(), cause };
        spawned.map(|child| RunningChild { child, was_asked_to_end: false }).map_err(failure)
    }
}

impl Drop for HeldChild {
    fn drop(&mut self) {
        _ = self.gate.shutdown(Shutdown::Both);
        _ = self.spawner.take().map(|spawner| join(spawner)?.wait());
    }
}

fn join(spawner: JoinHandle<io::Result<process::Child>>) -> io::Result<process::Child> {
    spawner.join().unwrap_or_else(|cause| std::panic::resume_unwind(cause))
}

/// If it is dropped, the command is asked to end.
#[derive(Debug)]
pub(crate) struct RunningChild {
    child: process::Child,
    was_asked_to_end: bool,
}

impl RunningChild {
    /// Waiting fails once it has ended, if this process ignores SIGCHLD or has reaped it elsewhere.
    pub(crate) fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Waits a moment for the command, sends it SIGTERM, and waits again. `None` if it still runs.
    pub(crate) fn end(mut self) -> Option<ExitStatus> {
        self.wait(GRACE).or_else(|| {
            self.terminate();
            self.wait(TIMEOUT)
        })
    }

    fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        while self.is_running() && start.elapsed() < limit {
            thread::sleep(GRACE / 100);
        }
        self.status()
    }

    fn terminate(&mut self) {
        // Until it has been waited for, its id cannot be another process's.
        if !std::mem::replace(&mut self.was_asked_to_end, true) && self.is_running() {
            _ = kill(nix::unistd::Pid::from_raw(self.child.id().cast_signed()), Signal::SIGTERM);
        }
    }
}

impl Drop for RunningChild {
    fn drop(&mut self) {
        self.terminate();
    }
}

//! Holds a command while it is loaded, so that a breakpoint is set before the first call.

#![allow(unsafe_code, reason = "a process can be stopped at its exec only through ptrace")]

use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use nix::libc::{self, c_int, c_long};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use crate::Error;
use crate::child::{HeldChild, RunningChild};

/// After this, the command is taken not to load the file after all.
const TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_micros(50);

/// Runs the command, and stops it at its exec and each system call until `is_ready`.
///
/// Also gives whether it got so far, as it does not if ptrace is forbidden or a debugger has it.
pub(super) fn release(
    command: HeldChild,
    is_ready: impl FnMut() -> bool + Send,
) -> Result<(RunningChild, bool), Error> {
    let pid = Pid::from_raw(command.pid().0.cast_signed());
    let (seized, wait_until_seized) = mpsc::channel::<()>();
    // Releasing waits for the exec, which a signal could hold up. And when the thread that traces
    // ends, the kernel lets the command go, in whatever state that is.
    let trace = move || {
        let options = libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD;
        ptrace(libc::PTRACE_SEIZE.into(), pid, options).ok()?;
        drop(seized);
        follow(pid, is_ready)
    };
    thread::scope(|scope| {
        let tracer = thread::Builder::new().spawn_scoped(scope, trace);
        _ = wait_until_seized.recv();
        let running = command.release()?;
        Ok((running, tracer.is_ok_and(|tracer| matches!(tracer.join(), Ok(Some(()))))))
    })
}

fn follow(pid: Pid, mut is_ready: impl FnMut() -> bool) -> Option<()> {
    use WaitPidFlag as Flag;
    // The exit status is left for whoever waits for the command.
    let flags = Flag::WEXITED | Flag::WSTOPPED | Flag::WNOWAIT | Flag::WNOHANG;
    let (start, mut resume) = (Instant::now(), libc::PTRACE_CONT);
    while start.elapsed() < TIMEOUT {
        let signal = match waitid(Id::Pid(pid), flags).ok()? {
            WaitStatus::StillAlive => {
                thread::sleep(PAUSE);
                continue;
            }
            WaitStatus::PtraceEvent(_, signal, 0) => signal as c_int,
            WaitStatus::PtraceEvent(_, _, libc::PTRACE_EVENT_EXEC)
            | WaitStatus::PtraceSyscall(_) => {
                if is_ready() {
                    return ptrace(libc::PTRACE_DETACH.into(), pid, 0).ok();
                }
                resume = libc::PTRACE_SYSCALL;
                0
            }
            _ => return None,
        };
        ptrace(resume.into(), pid, signal).ok()?;
    }
    None
}

/// C libraries differ in the type of a request.
fn ptrace(request: i64, pid: Pid, data: c_int) -> io::Result<()> {
    let [pid, address, data] = [pid.as_raw(), 0, data].map(c_long::from);
    // SAFETY: this file's requests take only numbers, and touch none of our memory.
    match unsafe { libc::syscall(libc::SYS_ptrace, request as c_long, pid, address, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

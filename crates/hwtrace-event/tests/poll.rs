//! Waiting on plain descriptors.

#![cfg(target_os = "linux")]

use std::io::{Write, pipe};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use hwtrace_event::{Readiness, poll};
use nix::sys::pthread::{pthread_kill, pthread_self};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

#[test]
fn readable_is_told_from_hung_up() {
    let [(idle, _open), (full, mut writer), (closed, closer)] = [(); 3].map(|()| pipe().unwrap());
    writer.write_all(b"x").unwrap();
    drop(closer);
    let states = poll([idle.as_fd(), full.as_fd(), closed.as_fd()], None).unwrap();
    let states = states.iter().map(|state| (state.is_readable(), state.is_hung_up()));
    assert!(states.eq([(false, false), (true, false), (false, true)]));
}

#[test]
fn a_timeout_is_never_cut_short() {
    let ((idle, _open), start, timeout) =
        (pipe().unwrap(), Instant::now(), Duration::from_micros(1900));
    assert_eq!(poll([idle.as_fd()], Some(timeout)), Ok(vec![Readiness::default()]));
    assert!(start.elapsed() >= timeout);
}

#[test]
#[allow(unsafe_code)]
fn a_signal_ends_the_wait() {
    extern "C" fn ignore(_: i32) {}
    let action = SigAction::new(SigHandler::Handler(ignore), SaFlags::SA_RESTART, SigSet::empty());
    // SAFETY: the handler does nothing, and the old one is not used.
    unsafe { sigaction(Signal::SIGUSR1, &action) }.unwrap();

    let ((idle, _open), is_done) = (pipe().unwrap(), AtomicBool::new(false));
    let (waiter, start, timeout) = (pthread_self(), Instant::now(), Duration::from_secs(30));
    let outcome = thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Relaxed) && start.elapsed() < timeout {
                pthread_kill(waiter, Signal::SIGUSR1).unwrap();
                thread::sleep(Duration::from_millis(5));
            }
        });
        let outcome = poll([idle.as_fd()], Some(timeout));
        is_done.store(true, Relaxed);
        outcome
    });
    assert_eq!(outcome, Ok(vec![Readiness::default()]));
    assert!(start.elapsed() < timeout);
}

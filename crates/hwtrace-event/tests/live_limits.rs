//! Running into real limits. They hold for the whole process, so this file has one test.

#![cfg(target_os = "linux")]

mod common;

use common::{dummy, has_events};
use hwtrace_abi::Cpu;
use hwtrace_event::{Access, ErrorKind, Event, Limit, Limits, Target, raise_open_file_limit};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::{Uid, setuid};

#[test]
fn the_kernel_refuses_what_the_limits_foretell() {
    if !has_events() {
        return;
    }
    let open = |target| Event::open(&dummy(), target);

    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, 32, hard).unwrap();
    let foretold = Limits::read().check_open_files(33).unwrap_err();
    let error =
        (0..33).map(|_| open(Target::ThisThread)).collect::<Result<Vec<_>, _>>().unwrap_err();
    assert_eq!((error.kind(), error.to_string()), (foretold.kind(), foretold.to_string()));
    assert_eq!((raise_open_file_limit(), raise_open_file_limit()), (Ok(true), Ok(false)));

    let event = open(Target::ThisThread).unwrap();
    setrlimit(Resource::RLIMIT_MEMLOCK, 0, 0).unwrap();
    // Root becomes nobody. Anybody else is refused, and has no rights to lose.
    _ = setuid(Uid::from_raw(65534));
    let limits = Limits::read();
    let refusal = open(Target::Cpu(Cpu(0))).err().map(|error| error.to_string());
    assert_eq!(refusal, limits.check_access(Access::Cpu).err().map(|error| error.to_string()));
    if let Some(Limit::At(bytes)) = limits.lockable_bytes() {
        let error = event.map_data(bytes.try_into().unwrap()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::LockedMemory);
        assert!(error.to_string().contains("RLIMIT_MEMLOCK (0 KiB)"), "{error}");
    }
}

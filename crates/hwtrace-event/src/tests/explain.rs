use std::fs;

use hwtrace_abi::{Attr, Cpu, PmuType, Tid};
use nix::errno::Errno;

use crate::{AttrBuilder, ErrorKind, Limits, Sysfs, Target, explain};

const SPE: PmuType = PmuType(8);
const THREAD: Target = Target::Thread(Tid(77));

/// Checks what an ordinary user at paranoid level 2 is told, with this seccomp mode.
#[track_caller]
fn check(seccomp: u8, errno: Errno, attr: Attr, target: Target, kind: ErrorKind, words: &str) {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in [
        ("proc/sys/kernel/perf_event_paranoid", "2"),
        ("proc/sys/kernel/perf_event_max_sample_rate", "5000"),
        ("proc/self/status", &format!("CapEff:\t0\nSeccomp:\t{seccomp}")),
        ("proc/self/limits", "Max open files 1024 4096 files"),
        ("sys/devices/system/cpu/online", "0-3"),
        ("sys/bus/event_source/devices/arm_spe_0/type", "8"),
        ("sys/bus/event_source/devices/arm_spe_0/cpumask", "0-1"),
        ("sys/bus/event_source/devices/arm_spe_0/format/pa_enable", "config:1"),
    ] {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let (limits, sysfs) = (Limits::read_at(&root), Sysfs::at(root.path().join("sys")));
    let error = explain::open(errno, &attr, target, &limits, &sysfs);
    assert_eq!((error.kind(), error.errno()), (kind, Some(errno as i32)), "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

fn spe(config: u64) -> Attr {
    AttrBuilder::new(SPE, config).user_only().build()
}

#[test]
fn a_refusal_names_what_refused() {
    let refused = |seccomp, errno, attr, target, words| {
        check(seccomp, errno, attr, target, ErrorKind::Permission, words);
    };
    refused(0, Errno::EACCES, Attr::default(), THREAD, "at 1 or below, and it is 2");
    refused(2, Errno::EACCES, spe(0), Target::Cpu(Cpu(0)), "kernel.perf_event_paranoid=0");
    refused(0, Errno::EACCES, spe(2), THREAD, "the term pa_enable");
    refused(0, Errno::EACCES, spe(0), THREAD, "may not watch thread 77");
    refused(0, Errno::EACCES, spe(0), Target::ThisThread, "SELinux");
    refused(2, Errno::EPERM, spe(0), THREAD, "seccomp");
}

#[test]
fn what_is_missing_is_named() {
    let on = |cpu| Target::Cpu(Cpu(cpu));
    let cycles = AttrBuilder::cycles().build();
    check(0, Errno::ENOENT, cycles, THREAD, ErrorKind::NoSuchPmu, "virtual machine");
    check(0, Errno::ENOENT, Attr::new(PmuType(40), 0), THREAD, ErrorKind::NoSuchPmu, "type 40");
    check(0, Errno::ENOENT, spe(0), on(2), ErrorKind::NoSuchCpu, "not on CPU 2; use one of 0-1");
    check(0, Errno::EINVAL, spe(0), on(9), ErrorKind::NoSuchCpu, "not online; use one of 0-3");
    check(0, Errno::EINVAL, spe(0), THREAD, ErrorKind::Invalid, "a privilege level");
    check(0, Errno::ESRCH, spe(0), THREAD, ErrorKind::NoSuchProcess, "thread 77");
    check(0, Errno::ENOSYS, spe(0), THREAD, ErrorKind::NoPerfEvents, "qemu-user");
    check(2, Errno::ENOSYS, spe(0), THREAD, ErrorKind::NoPerfEvents, "seccomp");
}

#[test]
fn what_has_run_out_is_named() {
    let at = |hertz| AttrBuilder::from(spe(0)).frequency(hertz).build();
    check(0, Errno::EBUSY, spe(0), THREAD, ErrorKind::Busy, "arm_spe_0 is in use");
    check(0, Errno::EMFILE, spe(0), THREAD, ErrorKind::TooManyOpenFiles, "1024 (hard limit 4096)");
    check(0, Errno::EINVAL, at(5001), THREAD, ErrorKind::Frequency, "which is 5000");
    check(0, Errno::EINVAL, at(5000), THREAD, ErrorKind::Invalid, "in place of a frequency");
}

//! Settings and rights in a temporary tree.

#![cfg(target_os = "linux")]

mod common;

use common::Tree;
use hwtrace_event::{Access, Error, ErrorKind, Limit, Limits};

const RLIMITS: &str = "\
Limit                     Soft Limit           Hard Limit           Units
Max open files            1024                 unlimited            files
Max locked memory         65536                131072               bytes";
const ALL: [Access; 4] = [Access::User, Access::Kernel, Access::Cpu, Access::RawTracepoints];

fn machine(paranoid: i32, capabilities: u64) -> Tree {
    Tree::new(&[
        ("proc/sys/kernel/perf_event_paranoid", &paranoid.to_string()),
        ("proc/sys/kernel/perf_event_mlock_kb", "516"),
        ("proc/sys/kernel/perf_event_max_sample_rate", "5000"),
        ("proc/self/limits", RLIMITS),
        ("proc/self/status", &format!("CapEff:\t{capabilities:016x}\nSeccomp:\t0")),
        ("proc/self/uid_map", "         0          0 4294967295"),
        ("sys/devices/system/cpu/online", "0-3"),
    ])
}

fn limits(paranoid: i32, capabilities: u64) -> Limits {
    Limits::read_at(machine(paranoid, capabilities).0)
}

fn granted(limits: &Limits) -> usize {
    ALL.into_iter().filter(|&access| limits.check_access(access).is_ok()).count()
}

#[track_caller]
fn assert_says(outcome: Result<(), Error>, kind: ErrorKind, phrases: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind);
    assert!(phrases.iter().all(|phrase| error.to_string().contains(phrase)), "{error}");
}

#[test]
fn each_level_grants_one_step() {
    assert_eq!([3, 2, 1, 0, -1].map(|level| granted(&limits(level, 0))), [0, 1, 2, 3, 4]);
    let refusal = |level, access| limits(level, 0).check_access(access);
    assert_says(refusal(2, Access::Kernel), ErrorKind::Permission, &["is 2", "paranoid=1"]);
    assert_says(refusal(3, Access::User), ErrorKind::Permission, &["Debian", "paranoid=2"]);
}

#[test]
fn capabilities_grant_all_but_not_in_a_user_namespace() {
    assert_eq!([38, 21, 14].map(|bit| granted(&limits(2, 1 << bit))), [4, 4, 1]);
    let contained = machine(2, u64::MAX);
    contained.write("proc/self/uid_map", "0 1000 1");
    assert_eq!(granted(&Limits::read_at(contained.0)), 1);
}

#[test]
fn locked_memory_is_the_allowance_and_the_rlimit() {
    let most = (4 * 516 + 64) << 10;
    assert_eq!(limits(2, 0).check_locked_memory(most), Ok(()));
    let phrases = ["2129 KiB", "516 KiB for each of 4 CPUs", "RLIMIT_MEMLOCK (64 KiB)"];
    assert_says(limits(2, 0).check_locked_memory(most + 1), ErrorKind::LockedMemory, &phrases);
    assert_eq!(limits(-1, 0).lockable_bytes(), Some(Limit::Unlimited));
    assert_eq!(limits(2, 1 << 14).lockable_bytes(), Some(Limit::Unlimited));
}

#[test]
fn files_and_frequency_have_ceilings() {
    let limits = limits(2, 0);
    assert_eq!((limits.check_open_files(1024), limits.check_frequency(5000)), (Ok(()), Ok(())));
    let phrases = ["1024 (hard limit unlimited)", "ulimit -n"];
    assert_says(limits.check_open_files(1025), ErrorKind::TooManyOpenFiles, &phrases);
    assert_says(limits.check_frequency(5001), ErrorKind::Frequency, &["5001", "is 5000"]);
}

#[test]
fn what_cannot_be_read_is_unknown_and_refuses_nothing() {
    let limits = Limits::read_at(Tree::new(&[]).0);
    assert_eq!((limits.paranoid(), limits.is_privileged()), (None, None));
    assert_eq!((limits.lockable_bytes(), granted(&limits)), (None, ALL.len()));
}

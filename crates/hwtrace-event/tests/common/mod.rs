#![allow(dead_code, reason = "each test file uses a part")]

use std::fs;
use std::time::{Duration, Instant};

use hwtrace_abi::{Attr, Cpu};
use hwtrace_event::{AttrBuilder, Event, Sysfs, Target};
use hwtrace_testkit::live::{Need, or_skip};
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use tempfile::TempDir;

/// A temporary tree of text files.
pub(crate) struct Tree(pub(crate) TempDir);

impl Tree {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(path, text)| tree.write(path, text));
        tree
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    pub(crate) fn pmu(self, name: &str, files: &[(&str, &str)]) -> Self {
        for (path, text) in files {
            self.write(&format!("bus/event_source/devices/{name}/{path}"), text);
        }
        self
    }

    pub(crate) fn sysfs(&self) -> Sysfs {
        Sysfs::at(self.0.path())
    }
}

/// An event on this thread, or `None` after skipping if the kernel offers none at all.
pub(crate) fn open(attr: AttrBuilder) -> Option<Event> {
    has_events().then(|| Event::open(&attr.user_only().build(), Target::ThisThread).unwrap())
}

pub(crate) fn has_events() -> bool {
    or_skip(Need::Events, Event::open(&dummy(), Target::ThisThread)).is_some()
}

pub(crate) fn dummy() -> Attr {
    AttrBuilder::dummy().user_only().build()
}

/// Renames this thread, which makes the kernel write one COMM record.
pub(crate) fn rename(name: impl ToString) {
    nix::sys::prctl::set_name(&std::ffi::CString::new(name.to_string()).unwrap()).unwrap();
}

/// Stays busy, mostly in user space even where the clock takes a system call.
pub(crate) fn spin(milliseconds: u64) {
    let end = Instant::now() + Duration::from_millis(milliseconds);
    while Instant::now() < end {
        (0..2000).for_each(|n| _ = std::hint::black_box(n));
    }
}

/// Repeats `step` until it says that it is done, however slow the machine is.
#[track_caller]
pub(crate) fn until(mut step: impl FnMut() -> bool) {
    let start = Instant::now();
    while !step() {
        assert!(start.elapsed() < Duration::from_secs(30), "it never happened");
    }
}

/// Keeps this thread on its present CPU.
pub(crate) fn pin() -> Cpu {
    let (cpu, mut set) = (sched_getcpu().unwrap(), CpuSet::new());
    set.set(cpu).unwrap();
    sched_setaffinity(Pid::from_raw(0), &set).unwrap();
    Cpu(cpu as u32)
}

/// A changed sysctl, which is put back on drop. Only for a machine that is thrown away.
pub(crate) struct Setting(String, String);

impl Setting {
    pub(crate) fn change(name: &str, value: &str) -> Self {
        assert!(hwtrace_testkit::live::is_promised(Need::Guest));
        let path = format!("/proc/sys/kernel/{name}");
        let old = fs::read_to_string(&path).unwrap();
        fs::write(&path, value).unwrap();
        Self(path, old)
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        fs::write(&self.0, &self.1).unwrap();
    }
}

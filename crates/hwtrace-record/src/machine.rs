//! This machine, as a recording describes it.

use std::time::{Duration, SystemTime};
use std::{fs, thread};

use hwtrace_abi::{AttrFlags, Cpu, Record, SampleType};
use hwtrace_data::{Metadata, WallClock};
use hwtrace_event::{AttrBuilder, Event, Sysfs, Target, page_size};
use nix::time::ClockId;

use crate::Clock;
use crate::procfs::field;

/// `cpu` is one that is recorded on, which stands for all where the file has room for only one.
pub(crate) fn describe(sysfs: &Sysfs, cpu: Cpu) -> Metadata {
    let mut metadata = Metadata::default();
    if let Ok(name) = nix::sys::utsname::uname() {
        let text = |text: &std::ffi::OsStr| Some(text.to_string_lossy().into_owned());
        (metadata.hostname, metadata.os_release, metadata.arch) =
            (text(name.nodename()), text(name.release()), text(name.machine()));
    }
    let [cpuinfo, meminfo] =
        ["/proc/cpuinfo", "/proc/meminfo"].map(|path| fs::read_to_string(path).unwrap_or_default());
    let x86_id = ["vendor_id", "cpu family", "model", "stepping"].map(|key| field(&cpuinfo, key));
    let x86_id = x86_id.into_iter().collect::<Option<Vec<_>>>().map(|parts| parts.join(","));
    metadata.cpu_id = sysfs.midr(cpu).map(|midr| format!("{midr:#018x}")).or(x86_id);
    metadata.cpu_description = field(&cpuinfo, "model name").map(str::to_owned);
    metadata.memory_kib =
        field(&meminfo, "MemTotal").and_then(|size| size.strip_suffix(" kB")?.parse().ok());
    // perf sizes its tables by this, so it must be above every CPU's number.
    metadata.cpus_available = sysfs.present_cpus().ok().and_then(|cpus| Some(cpus.last()?.0 + 1));
    metadata.cpus_online = sysfs.online_cpus().ok().map(|cpus| cpus.len() as u32);
    metadata.pmus = sysfs.pmus().iter().map(|pmu| (pmu.kind(), pmu.name().to_owned())).collect();
    metadata.tool_version = Some(concat!("hwtrace ", env!("CARGO_PKG_VERSION")).to_owned());
    metadata
}

/// The time of day at one moment of the recording's clock, which by default is perf's own.
///
/// No system call reads that one, so this takes the time of the record of a return from sleep.
pub(crate) fn wall_clock(clock: Option<Clock>) -> Option<WallClock> {
    let attr = AttrBuilder::dummy().user_only().flags(AttrFlags::CONTEXT_SWITCH);
    let mut attr = attr.sample(SampleType::TIME).build();
    clock.inspect(|clock| clock.apply(&mut attr));
    let clockid = clock.map_or(WallClock::PERF_CLOCK, |_| attr.clockid);
    let event = Event::open(&attr, Target::ThisThread).ok()?;
    let mut ring = event.map_data(page_size()).ok()?;
    // On a slow machine, a short sleep may be over before the thread has left its CPU.
    [200, 2_000, 20_000].into_iter().find_map(|micros| {
        thread::sleep(Duration::from_micros(micros));
        let batch = ring.read().ok()?;
        let monotonic = ClockId::CLOCK_MONOTONIC.now().map(Duration::from);
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_nanos().try_into().ok()?;
        let time = Record::parse(&batch.records().last()?, event.attr()).ok()?.origin.time?;
        let mut clock = WallClock::new(clockid, now, time);
        clock.monotonic_nanos = monotonic.ok().and_then(|it| it.as_nanos().try_into().ok());
        Some(clock)
    })
}

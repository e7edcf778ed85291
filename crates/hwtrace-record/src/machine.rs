//! This machine, as a recording describes it.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use hwtrace_abi::{AttrFlags, Cpu, Record, SampleType};
use hwtrace_data::{MemoryTopology, Metadata, WallClock};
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
    metadata.memory_topology = memory_topology(&sysfs.root().join("devices/system"));
    metadata
}

/// Only a kernel that can hot-plug memory lists its blocks.
fn memory_topology(system: &Path) -> Option<MemoryTopology> {
    let size = fs::read_to_string(system.join("memory/block_size_bytes")).ok()?;
    let mut topology = MemoryTopology::new(u64::from_str_radix(size.trim(), 16).ok()?);
    for (node, path) in numbered(&system.join("node"), "node")? {
        let blocks = numbered(&path, "memory")?.into_iter().map(|(block, _)| block);
        topology = topology.with_node(node, blocks);
    }
    Some(topology)
}

/// A directory's entries whose names are a prefix and a number, in order.
fn numbered(directory: &Path, prefix: &str) -> Option<Vec<(u32, PathBuf)>> {
    let entry = |it: fs::DirEntry| {
        Some((it.file_name().to_str()?.strip_prefix(prefix)?.parse().ok()?, it.path()))
    };
    let mut entries = Vec::from_iter(fs::read_dir(directory).ok()?.flatten().filter_map(entry));
    entries.sort_unstable();
    Some(entries)
}

/// The time of day at one moment of the recording's clock, which by default is perf's own.
///
/// No system call reads that one, so this takes the time of the record of a return from sleep.
pub(crate) fn wall_clock(clock: Option<Clock>) -> Option<WallClock> {
    let attr = AttrBuilder::dummy().user_only().flags(AttrFlags::CONTEXT_SWITCH);
    let mut attr = attr.sample(SampleType::TIME).build();
    if let Some(clock) = clock {
        clock.apply(&mut attr);
    }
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

#[cfg(test)]
mod tests {
    use std::fs;

    #[test]
    fn blocks_of_memory_belong_to_the_node_that_lists_them() {
        let system = tempfile::tempdir().unwrap();
        for path in
            ["memory", "node/node0/memory0", "node/node0/memory_failure", "node/node2/memory70"]
        {
            fs::create_dir_all(system.path().join(path)).unwrap();
        }
        fs::write(system.path().join("memory/block_size_bytes"), "8000000\n").unwrap();
        let topology = super::memory_topology(system.path()).unwrap();
        assert_eq!([0, 1, 70].map(|block| topology.node_of(block << 27)), [Some(0), None, Some(2)]);
    }
}

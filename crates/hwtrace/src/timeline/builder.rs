use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use hwtrace_abi::{Body, Cpu, CpuMode, Misc, Mmap, Pid, Record, Tid};
use hwtrace_symbols::{BuildId, JitLoad};
use hwtrace_time::Time;
use rustc_hash::FxHashMap;

use super::files::{FileId, FileKind, FileTable, KERNEL};
use super::lookup::{Marker, Timeline};
use super::patches::Pokes;
use super::replay::{Change, Replay};
use super::schedule::{Switch, SwitchKind};
use super::spaces::Region;
use super::thread::NameId;
use super::{generated, moved, past};

const KSYMBOL_UNREGISTER: u16 = 1;
/// So many records tell of one switch of threads, and of the start of its trace.
const RECORDS_OF_SWITCH: usize = 4;

/// Collects side-band records, in any order, for a [`Timeline`].
#[derive(Clone, Debug, Default)]
pub struct TimelineBuilder {
    changes: Vec<(Time, Change)>,
    /// Their files have the ids of the finished timeline.
    loads: Vec<(Time, Change)>,
    pokes: Pokes,
    switches: FxHashMap<Cpu, Vec<Switch>>,
    /// Not an indexmap, here or for files, since a build for SPE alone has no crate to spare.
    names: Vec<Box<str>>,
    name_ids: FxHashMap<Box<str>, NameId>,
    files: FileTable,
    kernel_anchor: Option<(Box<str>, u64)>,
    pub(crate) has_64_bit_kernel: bool,
}

impl Timeline {
    /// Starts a timeline from records that come from elsewhere than a file, such as a live ring.
    pub fn builder() -> TimelineBuilder {
        TimelineBuilder::default()
    }
}

impl TimelineBuilder {
    /// Gives the build id of a file, for its mappings that carry none.
    ///
    /// If several inodes were mapped at the path, it counts only when given once for each of them.
    pub fn build_id(&mut self, path: &[u8], id: BuildId) {
        self.files.listed_ids.entry(path.into()).or_default().push(id);
    }

    /// Takes in a record. One that has no time describes how things were at the start.
    pub fn push(&mut self, record: &Record<'_>) {
        self.push_at(record, record.origin.time.unwrap_or(Time::MIN));
    }

    pub(crate) fn push_at(&mut self, record: &Record<'_>, time: Time) {
        let (origin, misc) = (record.origin, record.misc);
        let leaves = misc.contains(Misc::SWITCH_OUT);
        let mut switch = |kind, pid: Option<Pid>, tid: Option<Tid>| {
            if let Some(cpu) = origin.cpu {
                let (pid, tid) = (pid.unwrap_or(Pid::NONE), tid.unwrap_or(Tid::NONE));
                let switch = Switch { time, kind, pid, tid };
                match self.switches.get_mut(&cpu) {
                    Some(switches) => switches.push(switch),
                    None => _ = self.switches.insert(cpu, vec![switch]),
                }
            }
        };
        let change = match record.body {
            Body::Switch if leaves => return switch(SwitchKind::Left, origin.pid, origin.tid),
            Body::Switch => return switch(SwitchKind::Arrived, origin.pid, origin.tid),
            Body::SwitchCpuWide(next) if leaves => {
                switch(SwitchKind::Left, origin.pid, origin.tid);
                return switch(SwitchKind::Chosen, Some(next.pid), Some(next.tid));
            }
            Body::SwitchCpuWide(_) => return switch(SwitchKind::Arrived, origin.pid, origin.tid),
            Body::ItraceStart(start) => {
                switch(SwitchKind::Arrived, Some(start.pid), Some(start.tid));
                Change::Seen { pid: start.pid, tid: start.tid }
            }
            // Tools make up forks for the tasks that already ran, and list their mappings anyway.
            Body::Fork(task) if misc.contains(Misc::FORK_EXEC) || time == Time::MIN => {
                Change::Seen { pid: task.pid, tid: task.tid }
            }
            Body::Fork(task) => Change::Fork(task),
            Body::Exit(task) => {
                switch(SwitchKind::Exited, Some(task.pid), Some(task.tid));
                Change::Exit { pid: task.pid, tid: task.tid }
            }
            Body::Comm(comm) => Change::Name {
                pid: comm.pid,
                tid: comm.tid,
                name: self.intern(&String::from_utf8_lossy(comm.name)),
                exec: misc.contains(Misc::COMM_EXEC) && time != Time::MIN,
            },
            Body::Mmap(mmap) => return self.map(&mmap, misc, time, origin.time),
            Body::Ksymbol(symbol)
                if symbol.flags & KSYMBOL_UNREGISTER == 0 && symbol.length > 0 =>
            {
                let file = self.files.intern(symbol.name, FileKind::KernelFunction, true);
                let (start, length) = (symbol.address, symbol.length.into());
                Change::MapKernel(Region {
                    start,
                    length,
                    offset: 0,
                    file,
                    executable: true,
                    shared: None,
                })
            }
            Body::TextPoke(poke) => {
                let Some(number) = self.pokes.push(&poke) else { return };
                Change::Poke(number)
            }
            _ => return,
        };
        self.changes.push((time, change));
    }

    /// Forgets all but how things were at the end, and the threads that had exited by a time too.
    pub(crate) fn condense(&mut self, gone_by: Time) {
        self.changes =
            past::condense(std::mem::take(&mut self.changes), &self.files.files, gone_by);
        self.files.retain(self.changes.iter_mut().filter_map(|(_, change)| match change {
            Change::Map { region, .. } | Change::MapKernel(region) => Some(&mut region.file),
            _ => None,
        }));
        let (names, mut changes) =
            (std::mem::take(&mut self.names), std::mem::take(&mut self.changes));
        self.name_ids = FxHashMap::default();
        for (_, change) in &mut changes {
            if let Change::Name { name, .. } = change
                && let Some(text) = names.get(name.0 as usize)
            {
                *name = self.intern(text);
            }
        }
        self.changes = changes;
        for switches in self.switches.values_mut() {
            switches.sort_by_key(|switch| switch.time);
            *switches = switches.split_off(switches.len().saturating_sub(RECORDS_OF_SWITCH));
        }
    }

    /// Takes all that it has to describe how things were at the start.
    pub(crate) fn forget_times(&mut self) {
        self.changes.iter_mut().for_each(|(time, _)| *time = Time::MIN);
        self.switches.values_mut().flatten().for_each(|switch| switch.time = Time::MIN);
    }

    pub(crate) fn has_jitdumps(&self) -> bool {
        self.files.files.iter().any(|file| file.kind() == FileKind::JitDump)
    }

    /// Adds a function of a jitdump, which has this id in a timeline of the same records.
    pub(crate) fn load(&mut self, time: Time, pid: Pid, file: FileId, load: &JitLoad) {
        let (start, length, offset) = (load.address, load.size, load.link_address.0);
        let region = Region { start, length, offset, file, executable: true, shared: None };
        self.loads.push((time, Change::Load { pid, region }));
    }

    /// `time` may be a stand-in, and `stamp` is the record's own.
    fn map(&mut self, mmap: &Mmap<'_>, misc: Misc, time: Time, stamp: Option<Time>) {
        let in_kernel = match misc.cpu_mode() {
            CpuMode::GUEST_KERNEL | CpuMode::GUEST_USER => return,
            mode => mode == CpuMode::KERNEL || mmap.pid == Pid::NONE,
        };
        let executable = !misc.contains(Misc::MMAP_DATA);
        // The kernel gives every vDSO one name, but only a 32-bit process has it this low.
        let file = if mmap.path == b"[vdso]" && self.has_64_bit_kernel && mmap.start >> 32 == 0 {
            self.files.intern(mmap.path, FileKind::CompatVdso, executable)
        } else {
            self.files.mapped(mmap, in_kernel, executable, stamp.filter(|&it| it != Time::MIN))
        };
        // The address is 0 where the kernel hid it from the recorder.
        if let Some(symbol @ [_, ..]) = mmap.path.strip_prefix(KERNEL.as_bytes())
            && in_kernel
            && mmap.offset != 0
        {
            self.kernel_anchor = Some((String::from_utf8_lossy(symbol).into(), mmap.offset));
        }
        let Mmap { pid, tid, start, length, offset, .. } = *mmap;
        let region = Region {
            start,
            length,
            offset,
            file,
            executable,
            shared: super::files::shared_id(mmap),
        };
        match (length, in_kernel) {
            (0, _) => {}
            (_, true) => self.changes.push((time, Change::MapKernel(region))),
            (_, false) => self.changes.push((time, Change::Map { pid, tid, region })),
        }
    }

    fn intern(&mut self, name: &str) -> NameId {
        if let Some(&id) = self.name_ids.get(name) {
            return id;
        }
        let id = NameId(self.names.len() as u32);
        self.names.push(name.into());
        self.name_ids.insert(name.into(), id);
        id
    }

    /// Puts the records in time order, and works out what held when.
    pub fn build(mut self) -> Timeline {
        let idle_name = self.intern("swapper");
        let kernel_file = self.files.files.iter().find(|file| file.kind() == FileKind::Kernel);
        let kernel_file = kernel_file.map(|file| file.id());
        let kernel_file = kernel_file
            .unwrap_or_else(|| self.files.intern(KERNEL.as_bytes(), FileKind::Kernel, false));
        let (files, successors) = self.files.finish();

        self.changes.sort_by_key(|&(time, _)| time);
        let (mut kernel_starts, mut markers) = (BTreeSet::new(), BTreeMap::new());
        for (time, change) in &mut self.changes {
            match change {
                Change::Map { pid, region, .. } => {
                    region.file = successors[region.file.index()];
                    // After an exec the file is begun anew, so the last mapping counts.
                    if files[region.file.index()].kind() == FileKind::JitDump {
                        markers.insert((*pid, region.file), *time);
                    }
                }
                Change::MapKernel(region) => {
                    region.file = successors[region.file.index()];
                    if files[region.file.index()].kind() == FileKind::Module {
                        trim_module(region, &kernel_starts);
                    }
                    kernel_starts.insert(region.start);
                }
                _ => {}
            }
        }
        if !self.loads.is_empty() {
            self.changes = generated::merge(self.changes, self.loads, &files);
        }
        let kernel_file = successors[kernel_file.index()];
        let mut replay = Replay::new(idle_name, kernel_file);
        for (time, change) in self.changes {
            replay.apply(time, change);
        }
        let mut cpus = FxHashMap::default();
        for (cpu, switches) in self.switches {
            cpus.insert(cpu, super::schedule::turns(switches));
        }
        // In CPU order, so that the result does not depend on the hash table's.
        let mut numbers: Vec<Cpu> = cpus.keys().copied().collect();
        numbers.sort_unstable();
        for (pid, tid) in numbers.iter().flat_map(|cpu| &cpus[cpu]).map(|turn| turn.ids) {
            replay.see(pid, tid);
        }
        let mut spaces = replay.spaces.build();
        moved::restore(&mut spaces, &files);
        Timeline {
            cpus,
            threads: replay.threads,
            processes: replay.processes,
            kernel: replay.kernel,
            patches: self.pokes.build(&replay.pokes, &spaces),
            spaces,
            markers: markers
                .into_iter()
                .map(|((pid, file), time)| Marker { time, pid, file })
                .collect(),
            names: self.names,
            files,
            kernel_file,
            kernel_anchor: self.kernel_anchor,
        }
    }
}

/// Since Linux 6.4 a module's size counts its data too, which lies elsewhere. So its record may
/// cover what starts after it, and must not hide that.
fn trim_module(module: &mut Region, starts: &BTreeSet<u64>) {
    if let Some(next) = starts.range((Bound::Excluded(module.start), Bound::Unbounded)).next() {
        module.length = module.length.min(next - module.start);
    }
}

use hwtrace_abi::{Cpu, Pid, Tid};
use hwtrace_time::Time;
use rustc_hash::FxHashMap;

use super::address::{Address, Domain, Setting};
use super::files::{FileId, FileKind, Identity, MappedFile};
use super::history::{self, History, Period};
use super::patches::Patches;
use super::schedule::Turn;
use super::spaces::{Part, Region, Space, Spaces};
use super::thread::{NameId, Thread};

/// Which thread ran on each CPU, and what each process had mapped, at every time.
///
/// It never changes once built, so any number of threads can ask it about any moment.
///
/// ```
/// use hwtrace::abi::{Body, Mmap, Record};
/// use hwtrace::{Pid, Tid, Time, Timeline};
///
/// let mut builder = Timeline::builder();
/// for (time, path) in [(100, b"/lib/old.so"), (200, b"/lib/new.so")] {
///     let (pid, tid, start, length) = (Pid(7), Tid(7), 0x1000, 0x1000);
///     let mmap = Mmap { pid, tid, start, length, offset: 0, details: None, path };
///     let mut record = Record::new(Body::Mmap(mmap));
///     record.origin.time = Some(Time(time));
///     builder.push(&record);
/// }
/// let timeline = builder.build();
/// let mapping = timeline.mapping(timeline.user_address(Pid(7), Time(150), 0x1234));
/// assert_eq!(mapping.unwrap().file().name(), "/lib/old.so");
/// ```
#[derive(Debug)]
pub struct Timeline {
    pub(super) cpus: FxHashMap<Cpu, Vec<Turn>>,
    pub(super) threads: FxHashMap<Tid, History<Thread>>,
    pub(super) processes: FxHashMap<Pid, History<Space>>,
    pub(super) kernel: History<Space>,
    pub(super) spaces: Spaces,
    pub(super) patches: Patches,
    pub(super) markers: Vec<Marker>,
    pub(super) names: Vec<Box<str>>,
    pub(super) files: Vec<MappedFile>,
    pub(super) kernel_file: FileId,
    /// A kernel symbol and its run-time address, which together show where the kernel was loaded.
    pub(super) kernel_anchor: Option<(Box<str>, u64)>,
}

/// The mapping by which a process announces its jitdump.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Marker {
    pub(crate) time: Time,
    pub(crate) pid: Pid,
    pub(crate) file: FileId,
}

/// All that gives the numbers of a timeline's regions of code their meaning.
#[derive(Debug)]
pub(crate) struct Regions {
    mappings: Vec<(Region, Space)>,
    cuts: Vec<(u32, u64)>,
    files: Vec<Identity>,
    has_pokes: bool,
}

impl Regions {
    /// Whether each number of an earlier timeline still means the same.
    pub(crate) fn extend(&self, earlier: &Self) -> bool {
        let old_cuts = self.cuts.partition_point(|cut| (cut.0 as usize) < earlier.mappings.len());
        let is_same_file = |(region, _): &(Region, Space)| {
            self.files.get(region.file.index()) == earlier.files.get(region.file.index())
        };
        self.mappings.starts_with(&earlier.mappings)
            && self.cuts[..old_cuts] == earlier.cuts
            && earlier.mappings.iter().all(is_same_file)
            && (!self.has_pokes || self.mappings.len() == earlier.mappings.len())
    }
}

impl Timeline {
    /// The thread that had last switched in or started tracing on a CPU.
    pub fn thread_on(&self, cpu: Cpu, time: Time) -> Option<Thread> {
        let valid = &mut { Period::ALWAYS };
        let (pid, tid) = self.occupant(cpu, time, valid)?;
        self.setting(pid, tid, time, valid).thread()
    }

    /// The thread that had an id. Its process and name are unknown if no record gives them.
    pub fn thread(&self, tid: Tid, time: Time) -> Thread {
        self.setting(Pid::NONE, tid, time, &mut { Period::ALWAYS }).thread
    }

    /// The last thread to have had each id, under its last name, in the order of the ids.
    pub fn threads(&self) -> Vec<Thread> {
        let last = |(&tid, history): (&Tid, &History<Thread>)| {
            history.values().filter(|thread| thread.tid == tid).last()
        };
        let mut threads: Vec<Thread> = self.threads.iter().filter_map(last).collect();
        threads.sort_unstable_by_key(|thread| thread.tid);
        threads
    }

    /// A thread's name, with U+FFFD for bytes that are not UTF-8.
    pub fn thread_name(&self, thread: Thread) -> Option<&str> {
        self.names.get(thread.name.0 as usize).map(|name| &**name)
    }

    /// An address in a process, as it was at a time.
    pub fn user_address(&self, pid: Pid, time: Time, value: u64) -> Address {
        self.setting(pid, Tid::NONE, time, &mut { Period::ALWAYS }).address(Domain::User, value)
    }

    /// An address in the kernel, as it was at a time.
    pub fn kernel_address(&self, time: Time, value: u64) -> Address {
        let setting = self.setting(Pid::NONE, Tid::NONE, time, &mut { Period::ALWAYS });
        setting.address(Domain::Kernel, value)
    }

    /// What was mapped at an address.
    pub fn mapping(&self, address: Address) -> Option<Mapping<'_>> {
        let region = self.spaces.find(address.space(), address.value())?;
        Some(Mapping { region, file: &self.files[region.file.index()] })
    }

    /// The number of the region that holds the `length` bytes at an address, and their mapping.
    ///
    /// A region stays the same through later mappings elsewhere, and through forks.
    pub(crate) fn code_region(&self, address: Address, length: u64) -> (u32, Option<Mapping<'_>>) {
        let part = self.spaces.part(address.space(), address.value());
        let mapped = part.and_then(|part| {
            let file = &self.files[part.region.file.index()];
            // No block runs on out of a function, so one that is a mapping needs no room after it.
            let ends_function = part.last == part.region.last()
                && matches!(file.kind(), FileKind::JitDump | FileKind::KernelFunction);
            if part.last - address.value() < length - 1 && !ends_function {
                return None;
            }
            Some((self.region_in(&part, address)?, Some(Mapping { region: part.region, file })))
        });
        mapped.unwrap_or((address.whole_region(), None))
    }

    /// Each version of a page that is poked is a region, so the rest of the kernel stays one.
    fn region_in(&self, part: &Part<'_>, address: Address) -> Option<u32> {
        let states = [part.made, address.space()];
        let version = address.is_kernel().then(|| self.patches.version(address.value(), states));
        let Some(version) = version.flatten() else {
            return address.mapped_region(part.made, part.index);
        };
        // Other mappings may share the page, and come and go with no poke.
        let poked = self.spaces.part(version.state, *version.poked.start())?;
        let is_own = (poked.made, poked.index) == (part.made, part.index)
            && *version.poked.end() <= part.last;
        address.mapped_region(version.state, version.index).filter(|_| is_own)
    }

    /// The code at an address after any pokes. `unpatched` gives its binary's.
    #[inline]
    pub(crate) fn patched<'a>(
        &'a self,
        address: Address,
        unpatched: impl FnOnce() -> Option<&'a [u8]>,
    ) -> Option<&'a [u8]> {
        if self.patches.is_empty() || !address.is_kernel() {
            return unpatched();
        }
        let mapped = self.spaces.mapped(address.space(), address.value());
        self.patches.code(address.value(), [mapped, address.space()], unpatched)
    }

    pub(crate) fn regions(&self) -> Regions {
        let Spaces { regions, parents, .. } = &self.spaces;
        Regions {
            mappings: regions.iter().copied().zip(parents.iter().copied()).collect(),
            cuts: self.spaces.cuts().to_vec(),
            files: self.files.iter().map(|file| file.identity().clone()).collect(),
            has_pokes: !self.patches.is_empty(),
        }
    }

    pub(crate) fn lacks_pokes(&self) -> bool {
        self.patches.is_incomplete
    }

    /// How many bytes from an address on belong to its mapping in every state that has that.
    pub(crate) fn extent(&self, address: Address) -> Option<u64> {
        let part = self.spaces.part(address.space(), address.value())?;
        Some((part.last - address.value()).saturating_add(1))
    }

    /// Since when, between two times, an address has been in the file that it is in at the second.
    pub(crate) fn mapped_since(
        &self,
        pid: Pid,
        address: u64,
        [mut from, mut to]: [Time; 2],
    ) -> Time {
        let file_at = |time| {
            let mut valid = Period::ALWAYS;
            let space = self.processes.get(&pid).and_then(|history| history.at(time, &mut valid));
            (space.and_then(|space| Some(self.spaces.find(space, address)?.file)), valid)
        };
        let (file, mut probe) = (file_at(to).0, from);
        while from < to {
            match file_at(probe) {
                (found, valid) if found == file => to = valid.first().max(from),
                (_, valid) => from = Time(valid.last().0 + 1),
            }
            probe = Time(from.0.midpoint(to.0));
        }
        to
    }

    /// In the order of the processes' ids.
    pub(crate) fn markers(&self) -> &[Marker] {
        &self.markers
    }

    /// Takes the files of a timeline of the same records, which may have had more added.
    pub(crate) fn with_files_of(self, other: &Self) -> Self {
        Self { files: other.files.clone(), ..self }
    }

    /// The `length` bytes at an address as their mapping made them, and as the first mapping of
    /// that part of their file did, in any process. `None` if they may not all be mapped alike.
    pub(crate) fn as_first_mapped(&self, address: Address, length: u64) -> Option<[Address; 2]> {
        let value = address.value();
        let Some(part) = self.spaces.part(address.space(), value) else {
            let is_unmapped = length <= 1 || address.space() == Space::EMPTY;
            return is_unmapped.then(|| [address.moved(Space::EMPTY, value); 2]);
        };
        if part.last - value < length.saturating_sub(1) {
            return None;
        }
        let own = address.moved(part.made, value);
        if self.files[part.region.file.index()].kind() != FileKind::User {
            return Some([own; 2]);
        }
        let (made, first) = self.spaces.first_alike(part.made)?;
        let fits = first.start.checked_add(first.length).is_some();
        let moved = || address.moved(made, first.start + (value - part.region.start));
        Some([own, if fits { moved() } else { own }])
    }

    /// Every mapping that was made. One that several processes have alike may come only once.
    pub fn mappings(&self) -> impl Iterator<Item = Mapping<'_>> {
        let regions = self.spaces.regions.iter();
        regions.map(|region| Mapping { region, file: &self.files[region.file.index()] })
    }

    /// Every file that was mapped, and the kernel.
    pub fn files(&self) -> &[MappedFile] {
        &self.files
    }

    /// The file that has this id.
    pub fn file(&self, id: FileId) -> Option<&MappedFile> {
        self.files().get(id.index())
    }

    /// Adds a file that no record maps.
    pub(crate) fn add_file(&mut self, path: &[u8]) -> FileId {
        let file = MappedFile::unmapped(self.files.len(), path);
        self.files.push(file);
        self.files[self.files.len() - 1].id()
    }

    pub(crate) fn processes(&self) -> Vec<Pid> {
        let mut pids: Vec<Pid> = self.processes.keys().copied().collect();
        pids.sort_unstable();
        pids
    }

    pub(crate) fn kernel_file(&self) -> &MappedFile {
        &self.files[self.kernel_file.index()]
    }

    pub(crate) fn kernel_anchor(&self) -> Option<(&str, u64)> {
        self.kernel_anchor.as_ref().map(|(symbol, address)| (&**symbol, *address))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(|name| &**name)
    }

    /// An address at which a process had the code of two different files.
    pub(crate) fn remapped_address(&self, pid: Pid) -> Option<u64> {
        let mut code: Vec<&Region> =
            self.spaces.made_in(self.processes.get(&pid)?.values()).collect();
        code.retain(|region| region.executable);
        code.sort_unstable_by_key(|region| region.start);
        let mut furthest = *code.first()?;
        code.into_iter().find_map(|region| {
            let clash = region.start <= furthest.last() && region.file != furthest.file;
            furthest = std::cmp::max_by_key(furthest, region, |region| region.last());
            clash.then_some(region.start)
        })
    }

    pub(crate) fn turns(&self, cpu: Cpu) -> &[Turn] {
        self.cpus.get(&cpu).map_or(&[], Vec::as_slice)
    }

    pub(super) fn occupant(&self, cpu: Cpu, time: Time, valid: &mut Period) -> Option<(Pid, Tid)> {
        history::latest_by(self.turns(cpu), |turn| turn.arrived, time, valid).map(|turn| turn.ids)
    }

    /// Either id may be `NONE`. `valid` shrinks to the time for which the answer is the same.
    pub(super) fn setting(&self, pid: Pid, tid: Tid, time: Time, valid: &mut Period) -> Setting {
        let mut holder = |tid| {
            let thread = self.threads.get(&tid)?.at(time, valid)?;
            // Another process's thread means that the id was reused, and the fork was lost.
            (pid == Pid::NONE || pid == thread.pid).then_some(thread)
        };
        let thread = match holder(tid) {
            Some(moved) if moved.tid != tid => holder(moved.tid).unwrap_or(moved),
            Some(thread) => thread,
            None => Thread { pid, tid, name: NameId::NONE },
        };
        let user = self.processes.get(&thread.pid).and_then(|history| history.at(time, valid));
        let kernel = self.kernel.at(time, valid);
        Setting {
            thread,
            user: user.unwrap_or(Space::EMPTY),
            kernel: kernel.unwrap_or(Space::EMPTY),
        }
    }
}

/// A part of a file, mapped into an address space.
#[derive(Clone, Copy, Debug)]
pub struct Mapping<'t> {
    region: &'t Region,
    file: &'t MappedFile,
}

impl<'t> Mapping<'t> {
    /// The file.
    pub fn file(&self) -> &'t MappedFile {
        self.file
    }

    /// The first address.
    pub fn start(&self) -> u64 {
        self.region.start
    }

    /// The length in bytes.
    pub fn length(&self) -> u64 {
        self.region.length
    }

    /// A hash of the file or segment, if it was mapped with `MAP_SHARED`.
    ///
    /// Mappings with one id are the same memory at the same [`offset`](Self::offset), in any process.
    pub fn shared_id(&self) -> Option<u64> {
        self.region.shared.map(u64::from)
    }

    /// Where in the file the first address lies. For the kernel, see [`Mmap`](hwtrace_abi::Mmap).
    pub fn offset(&self) -> u64 {
        self.region.offset
    }
}

//! Synthesizes records for what was there before the kernel began to report: tasks, their code, and its own.

use std::collections::hash_map::{Entry, HashMap};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};

use hwtrace_abi::{
    Body, Comm, CpuMode, Endian, FileIdentity, Misc, Mmap, MmapDetails, Pid, Reader, Record, Task,
    Tid,
};
use hwtrace_data::Writer;
use hwtrace_symbols::BuildId;
use hwtrace_time::Time;
use nix::libc::{MAP_PRIVATE, MAP_SHARED, PROT_EXEC, PROT_READ, PROT_WRITE};

use crate::build_ids::BuildIds;
use crate::keep::Keeper;
use crate::mapped_file::{Inode, MappedFile};
use crate::procfs::{self, MapsLine};

pub(crate) struct Synthesizer<'a, W> {
    writer: &'a mut Writer<W>,
    build_ids: &'a mut BuildIds,
    keeper: Option<&'a mut Keeper>,
    /// The build id of each file that has been opened, since most processes map the same libraries.
    by_inode: HashMap<Inode, Option<BuildId>>,
    /// The time from which its records hold.
    time: Time,
    is_repeat: bool,
    /// The ids of the file before this one.
    earlier: Option<&'a BuildIds>,
}

impl<'a, W: Write> Synthesizer<'a, W> {
    pub(crate) fn new(
        writer: &'a mut Writer<W>,
        build_ids: &'a mut BuildIds,
        keeper: Option<&'a mut Keeper>,
    ) -> Self {
        Self {
            writer,
            build_ids,
            keeper,
            by_inode: HashMap::new(),
            time: Time::MIN,
            is_repeat: false,
            earlier: None,
        }
    }

    /// For a recording that is under way, and has been told of most of this before.
    pub(crate) fn again(self, time: Time) -> Self {
        Self { time, is_repeat: true, ..self }
    }

    /// For the next file of a rotation.
    pub(crate) fn after(self, earlier: &'a BuildIds) -> Self {
        Self { earlier: Some(earlier), ..self.again(Time::MIN) }
    }

    pub(crate) fn writer(&mut self) -> &mut Writer<W> {
        self.writer
    }

    /// Writes a process's threads and mappings. With `data`, also those that hold no code.
    pub(crate) fn process(&mut self, pid: Pid, data: bool) -> io::Result<()> {
        let threads = procfs::threads(pid);
        for &tid in &threads {
            let Some(name) = procfs::thread_name(pid, tid) else { continue };
            if tid.0 != pid.0 && self.time == Time::MIN {
                let task =
                    Task { pid, parent_pid: pid, tid, parent_tid: Tid(pid.0), time: Time::MIN };
                self.write(Misc::FORK_EXEC, Body::Fork(task))?;
            }
            self.write(Misc::empty(), Body::Comm(Comm { pid, tid, name: &name }))?;
        }
        // A first thread that has exited shows no mappings, though the others still have them.
        let read = |tid| {
            fs::read(format!("/proc/{pid}/task/{tid}/maps")).ok().filter(|maps| !maps.is_empty())
        };
        let maps = threads.iter().find_map(read).unwrap_or_default();
        let lines = || maps.split(|&byte| byte == b'\n').filter_map(MapsLine::parse);
        // A binary's first mapping is of data, and should have the id too.
        for line in lines().filter(|line| line.access.contains('x') && line.inode != 0) {
            let inode = Inode { device: line.device, number: line.inode };
            let Entry::Vacant(entry) = self.by_inode.entry(inode) else { continue };
            if let Some(file) = MappedFile::open(pid, &(line.start..line.end), line.path, inode) {
                entry.insert(file.build_id());
            } else if let Some(id) = self.earlier.and_then(|ids| ids.of_deleted(line.path)) {
                // An ordinary user cannot open a deleted library, but the kernel has told its id.
                entry.insert(Some(id));
            }
        }
        for line in lines().filter(|line| data || line.access.contains('x')) {
            self.mapping(pid, &line)?;
        }
        Ok(())
    }

    fn mapping(&mut self, pid: Pid, line: &MapsLine<'_>) -> io::Result<()> {
        let MapsLine { start, end, access, offset, device: (major, minor), inode, path } = *line;
        let is_code = access.contains('x');
        let build_id =
            self.by_inode.get(&Inode { device: line.device, number: inode }).copied().flatten();
        let file = build_id
            .as_ref()
            .map_or(FileIdentity::Inode { major, minor, inode, generation: 0 }, |id| {
                FileIdentity::BuildId(id.as_bytes())
            });
        let rights = [('r', PROT_READ), ('w', PROT_WRITE), ('x', PROT_EXEC)];
        let protection = rights
            .iter()
            .filter(|(right, _)| access.contains(*right))
            .map(|(_, bit)| *bit as u32)
            .sum();
        let flags = if access.contains('s') { MAP_SHARED } else { MAP_PRIVATE } as u32;
        let (details, path) = (
            Some(MmapDetails { file, protection, flags }),
            if path.is_empty() { b"//anon" } else { path },
        );
        let mmap = Mmap { pid, tid: Tid(pid.0), start, length: end - start, offset, details, path };
        let mut misc = Misc::from(CpuMode::USER);
        misc.set(Misc::MMAP_DATA, !is_code);
        self.build_ids.synthesized(&mmap, misc);
        // The copy of a file without a build id is found by all that its record says of it.
        if let Some(keeper) = &mut self.keeper
            && (!self.is_repeat || build_id.is_none())
        {
            keeper.mapping(&mmap, misc, build_id, None);
        }
        self.write(misc, Body::Mmap(mmap))
    }

    /// Writes where the kernel and its modules lie.
    pub(crate) fn kernel(
        &mut self,
        layout: &KernelLayout,
        build_id: Option<BuildId>,
    ) -> io::Result<()> {
        let KernelLayout { anchor, start, ref modules } = *layout;
        let modules: Vec<_> = modules.lines().filter_map(module).collect();
        // The true end is at the far end of kallsyms, which takes long to read.
        let end = modules.iter().map(|&(_, start, _)| start).filter(|&module| module > start).min();
        let mut map = |path: String, start, length, offset, build_id: Option<BuildId>| {
            let details = build_id.as_ref().map(|id| MmapDetails {
                file: FileIdentity::BuildId(id.as_bytes()),
                protection: 0,
                flags: 0,
            });
            let mmap = Mmap {
                pid: Pid::NONE,
                tid: Tid(0),
                start,
                length,
                offset,
                details,
                path: path.as_bytes(),
            };
            self.write(CpuMode::KERNEL.into(), Body::Mmap(mmap))
        };
        map(
            format!("[kernel.kallsyms]{anchor}"),
            start,
            end.unwrap_or(u64::MAX) - start,
            start,
            build_id,
        )?;
        for (name, start, length) in modules {
            map(format!("[{name}]"), start, length, 0, module_build_id(name))?;
        }
        Ok(())
    }

    /// An id of 0 marks a record as made up, and gives it the first event's layout.
    fn write(&mut self, misc: Misc, body: Body<'_>) -> io::Result<()> {
        let mut record = Record::new(body);
        (record.misc, record.origin.time) = (misc, Some(self.time));
        self.writer.record(0, &record)
    }
}

#[derive(Debug)]
pub(crate) struct KernelLayout {
    /// The symbol at the start of the kernel's code.
    anchor: &'static str,
    start: u64,
    /// The text of `/proc/modules`.
    modules: String,
}

impl KernelLayout {
    /// Gives `None` if the kernel hides its addresses.
    pub(crate) fn read() -> Option<Self> {
        let mut lines =
            BufReader::new(File::open("/proc/kallsyms").ok()?).lines().map_while(Result::ok);
        let (anchor, start) = lines.find_map(|line| {
            let mut words = line.split(' ');
            let (address, name) = (words.next()?, words.nth(1)?);
            let anchor = ["_text", "_stext"].into_iter().find(|&anchor| anchor == name)?;
            Some((anchor, u64::from_str_radix(address, 16).ok()?))
        })?;
        let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
        (start != 0).then_some(Self { anchor, start, modules })
    }
}

/// The id of a module that is loaded, whatever has become of its file.
fn module_build_id(name: &str) -> Option<BuildId> {
    let note = fs::read(format!("/sys/module/{name}/notes/.note.gnu.build-id")).ok()?;
    let mut r = Reader::new(&note, Endian::NATIVE);
    let [name_size, size, _type] = ["namesz", "descsz", "type"].map(|field| r.u32(field).ok());
    r.bytes(u64::from(name_size?).next_multiple_of(4), "name").ok()?;
    BuildId::new(r.bytes(size?.into(), "desc").ok()?)
}

/// The name, address and size in a line of `/proc/modules`.
fn module(line: &str) -> Option<(&str, u64, u64)> {
    let mut words = line.split(' ');
    let (name, size) = (words.next()?, words.next()?.parse().ok()?);
    let address = u64::from_str_radix(words.nth(3)?.strip_prefix("0x")?, 16).ok()?;
    (address != 0).then_some((name, address, size))
}

//! The `jit-PID.dump` in which a JIT compiler logs its code.
//!
//! A compiler reuses addresses, so they cannot tell its functions apart. A function's link address
//! is where its code lies in the file.

mod record;

use std::{collections::HashMap, fmt, ops::Range, sync::OnceLock};

use hwtrace_regs::{Arch, Width};
#[cfg(feature = "dwarf")]
use hwtrace_unwind::Module;

use self::record::{Body, DebugEntry, Header};
use crate::{
    Error, Frame, LinkAddress,
    bytes::Bytes,
    error::Cause,
    table::{Entry, Name, Overlap, Table},
};

/// A busy JVM loads some hundred thousand functions in a day.
const MAX_LOADS: usize = 1 << 21;
const MAX_PATH: usize = 4096;
/// What V8 puts in the header's padding.
const V8: u32 = 0xdead_beef;
/// V8 and LLVM add the size of an ELF header to each line's address, to suit `perf inject`.
const ELF_HEADER_SIZES: [u64; 2] = [0x34, 0x40];
/// A debug entry's file, if it is that of the entry before.
const SAME_FILE: &[u8] = b"\xff";

/// A function that a JIT compiler put at an address, or moved there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct JitLoad {
    /// When, on the dump's [clock](JitDump::has_arch_timestamps).
    pub timestamp: u64,
    /// The process, as it knew itself.
    pub pid: u32,
    /// The run-time address of its first byte.
    pub address: u64,
    /// Its size in bytes, which is not 0.
    pub size: u64,
    /// The address by which the [`Binary`](crate::Binary) knows its first byte.
    pub link_address: LinkAddress,
}

/// What a jitdump says of when its functions were where. [`Binary`](crate::Binary) has the rest.
///
/// ```
/// # let bytes = hwtrace_testkit::JitDump::new(7).load(100, 0x5000, "parse", &[0xc3]).bytes();
/// let binary = hwtrace_symbols::Binary::from_jitdump(bytes)?;
/// let load = binary.jitdump().unwrap().loads()[0];
/// assert_eq!((load.timestamp, load.address), (100, 0x5000));
/// assert_eq!(binary.symbol(load.link_address).unwrap().name(), "parse");
/// assert_eq!(binary.code(load.link_address).unwrap(), [0xc3]);
/// # Ok::<(), hwtrace_symbols::Error>(())
/// ```
pub struct JitDump {
    bytes: Bytes,
    header: Header,
    /// In the order of the file.
    functions: Vec<Function>,
    loads: Vec<JitLoad>,
    /// The least distance of a function's first line from its start.
    first_line: Option<u64>,
    damage: Option<Cause>,
}

struct Function {
    /// Where it was first loaded, which its lines and tables go by.
    address: u64,
    name: Range<usize>,
    code: Range<usize>,
    debug_entries: (Range<usize>, u64),
    eh_frame: Range<usize>,
    lines: OnceLock<Box<[Line]>>,
    #[cfg(feature = "dwarf")]
    module: OnceLock<Option<Box<Module<'static>>>>,
}

struct Line {
    offset: u64,
    number: u32,
    discriminator: u32,
    file: Range<usize>,
}

/// What earlier records say of later ones.
#[derive(Default)]
struct Pending {
    /// By the function's address, as threads may write in turns.
    debug_entries: HashMap<u64, (Range<usize>, u64)>,
    eh_frame: Range<usize>,
    /// Each function's place in the list, by its `code_index`.
    indexes: HashMap<u64, usize>,
}

impl JitDump {
    pub(crate) fn parse(bytes: Bytes) -> Result<Self, Cause> {
        let header = Header::parse(&bytes).map_err(Cause::NotJitDump)?;
        let (functions, loads, first_line, damage) = Default::default();
        let mut dump = Self { bytes: bytes.clone(), header, functions, loads, first_line, damage };
        let (mut pending, mut offset, mut previous) = (Pending::default(), header.size, 0);
        while offset != bytes.len() {
            if dump.loads.len() == MAX_LOADS || pending.debug_entries.len() == MAX_LOADS {
                dump.damage = Some(Cause::LongJitDump(MAX_LOADS));
                break;
            }
            if let Some(record) = header.record(&bytes, offset) {
                // Only a load's fields bear out its size, so any other may have hidden the next.
                previous =
                    if let Body::Load { .. } = record.body { record.end - 1 } else { offset };
                dump.add(record.timestamp, record.body, &mut pending);
                offset = record.end;
                continue;
            }
            dump.damage.get_or_insert(Cause::DamagedJitDump(offset.min(bytes.len())));
            let Some(next) = header.next_load(&bytes, previous) else { break };
            (offset, pending.eh_frame) = (next, 0..0);
        }
        Ok(dump)
    }

    fn add(&mut self, timestamp: u64, body: Body, pending: &mut Pending) {
        let (pid, address, code) = match body {
            Body::Load { pid, address, index, name, code } => {
                let debug_entries = pending.debug_entries.remove(&address).unwrap_or_default();
                let eh_frame = std::mem::take(&mut pending.eh_frame);
                if code.is_empty() {
                    return;
                }
                pending.indexes.insert(index, self.functions.len());
                self.functions.push(Function {
                    address,
                    name,
                    code: code.clone(),
                    debug_entries,
                    eh_frame,
                    lines: OnceLock::new(),
                    #[cfg(feature = "dwarf")]
                    module: OnceLock::new(),
                });
                (pid, address, code)
            }
            Body::Move { pid, address, index } => {
                let Some(&function) = pending.indexes.get(&index) else { return };
                (pid, address, self.functions[function].code.clone())
            }
            Body::DebugInfo { address, count, entries } => {
                let first = self.header.debug_entries(&self.bytes[entries.clone()], count).next();
                let distance = first.map(|entry| entry.address.wrapping_sub(address));
                self.first_line = self.first_line.into_iter().chain(distance).min();
                pending.debug_entries.insert(address, (entries, count));
                return;
            }
            Body::UnwindingInfo { eh_frame } => return pending.eh_frame = eh_frame,
            Body::Other => return,
        };
        let (size, link_address) = (code.len() as u64, LinkAddress(code.start as u64));
        if address.checked_add(size).is_some() {
            self.loads.push(JitLoad { timestamp, pid, address, size, link_address });
        }
    }

    /// Each load and move, in the order of the file. One holds until another takes its addresses.
    pub fn loads(&self) -> &[JitLoad] {
        &self.loads
    }

    /// The process that began the file, as it knew itself.
    pub fn pid(&self) -> u32 {
        self.header.pid
    }

    /// When it did so. V8 and Python give the time of day in microseconds here, whatever the clock.
    pub fn timestamp(&self) -> u64 {
        self.header.timestamp
    }

    /// Whether timestamps are of the CPU's counter. If not, they are of `CLOCK_MONOTONIC`.
    pub fn has_arch_timestamps(&self) -> bool {
        self.header.has_arch_timestamps
    }

    /// Why some of the file was left out, if any was.
    pub fn damage(&self) -> Option<Error> {
        self.damage.clone().map(Error::from)
    }

    /// The unwind tables and the code of the function at a link address, if it has tables, and the
    /// address by which they know that byte.
    #[cfg(feature = "dwarf")]
    pub fn unwind_module(&self, address: LinkAddress) -> Option<(&Module<'static>, u64)> {
        let (function, offset) = self.function(address)?;
        let module = function.module.get_or_init(|| self.module(function).map(Box::new));
        Some((module.as_deref()?, function.address + offset))
    }

    #[cfg(feature = "dwarf")]
    fn module(&self, function: &Function) -> Option<Module<'static>> {
        use crate::bytes::SectionBytes;

        let part = |range: &Range<usize>| SectionBytes::Shared(self.bytes.clone(), range.clone());
        // Its pointers are relative, and suit the place after the code that `perf inject` gives it.
        let eh_frame = function.address.checked_add(function.code.len().next_multiple_of(8) as u64);
        let module = Module::builder(self.arch()?, self.header.endian)
            .segment(function.address, part(&function.code))
            .eh_frame(eh_frame?, part(&function.eh_frame))
            .build();
        module.function_limit(function.address).map(|_| module)
    }

    /// The header has no class, so a machine that has both is taken for 64-bit.
    pub(crate) fn arch(&self) -> Option<Arch> {
        let machine = self.header.machine.try_into().ok()?;
        Arch::from_elf(machine, Width::Bits64).or(Arch::from_elf(machine, Width::Bits32))
    }

    pub(crate) fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub(crate) fn table(&self) -> Table {
        let entry = |it: &Function| {
            Entry::sized(it.code.start as u64, it.code.len() as u64, Name::plain(it.name.clone()))
        };
        let named = self.functions.iter().filter(|function| !function.name.is_empty());
        Table::new(vec![self.bytes.clone()], named.map(entry).collect(), Overlap::Latest)
    }

    pub(crate) fn code(&self, address: LinkAddress) -> Option<&[u8]> {
        let (function, offset) = self.function(address)?;
        Some(&self.bytes[function.code.clone()][offset as usize..])
    }

    /// The line of an address, in a frame that has no function's name.
    pub(crate) fn frame(&self, address: LinkAddress) -> Option<Frame> {
        let (function, offset) = self.function(address)?;
        let lines = function.lines.get_or_init(|| self.lines(function));
        let line = lines[..lines.partition_point(|line| line.offset <= offset)].last()?;
        let file = String::from_utf8_lossy(&self.bytes[line.file.clone()]);
        let column = if self.header.padding == V8 { line.discriminator } else { 0 };
        Some(Frame::at_line(&file, line.number, column))
    }

    fn lines(&self, function: &Function) -> Box<[Line]> {
        let [small, large] = ELF_HEADER_SIZES;
        let shift = match self.arch().map(Arch::width) {
            Some(Width::Bits32) if self.header.padding == V8 => small,
            _ if self.header.padding == V8 || self.first_line == Some(large) => large,
            _ => 0,
        };
        let (entries, count) = function.debug_entries.clone();
        let (entries, mut file) = (&self.bytes[entries], 0..0);
        let line = |entry: DebugEntry<'_>, file| Line {
            offset: entry.address.wrapping_sub(function.address).wrapping_sub(shift),
            number: entry.line,
            discriminator: entry.discriminator,
            file,
        };
        let mut lines = Vec::from_iter(self.header.debug_entries(entries, count).map(|entry| {
            if entry.file != SAME_FILE {
                let start = entry.file.as_ptr().addr() - self.bytes.as_ptr().addr();
                file = start..start + entry.file.len().min(MAX_PATH);
            }
            line(entry, file.clone())
        }));

        // Node.js 20 at times writes stray memory, NULs and all, in place of a script's name. It
        // has the name's length, so the entries can still be found if they are all of that script.
        let is_inside = |line: &Line| line.offset <= function.code.len() as u64;
        let is_sound = |line: &Line| {
            let file = str::from_utf8(&self.bytes[line.file.clone()]);
            is_inside(line) && file.is_ok_and(|file| !file.contains(char::is_control))
        };
        if self.header.padding == V8 && !lines.iter().all(is_sound) {
            let found = self.scripts(function).find_map(|script| {
                let entries =
                    self.header.debug_entries_of_one_file(entries, count, script.len())?;
                Some(Vec::from_iter(entries.map(|entry| line(entry, script.clone()))))
            });
            lines = found.filter(|lines| lines.iter().all(is_inside)).unwrap_or_default();
        }
        lines.sort_by_key(|line| line.offset);
        lines.into()
    }

    /// What may be the script in one of V8's names, which end in ` SCRIPT:LINE:COLUMN`.
    fn scripts(&self, function: &Function) -> impl Iterator<Item = Range<usize>> {
        let (name, start) = (&self.bytes[function.name.clone()], function.name.start);
        let end = memchr::memrchr_iter(b':', name).nth(1).unwrap_or(0);
        let spaces = memchr::memrchr_iter(b' ', &name[..end]);
        spaces
            .map(move |space| start + space + 1..start + end)
            .take_while(|it| it.len() <= MAX_PATH)
    }

    /// The function that holds a link address, and the distance from its start.
    fn function(&self, address: LinkAddress) -> Option<(&Function, u64)> {
        let position = usize::try_from(address.0).ok()?;
        let begun = self.functions.partition_point(|function| function.code.start <= position);
        let function = self.functions[..begun].last().filter(|it| it.code.contains(&position))?;
        Some((function, (position - function.code.start) as u64))
    }
}

impl fmt::Debug for JitDump {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JitDump")
            .field("pid", &self.header.pid)
            .field("loads", &self.loads.len())
            .finish_non_exhaustive()
    }
}

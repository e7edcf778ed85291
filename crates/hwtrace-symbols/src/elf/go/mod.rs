//! Go's `.gopclntab`, from which its runtime takes names, lines and frame sizes.
//!
//! No flag strips it. The structures are those of `runtime/symtab.go` and `runtime/runtime2.go`.

mod header;
mod image;

#[cfg(feature = "dwarf")]
use hwtrace_unwind::GoFrame;
use object::{Object, ObjectSection};

use self::{
    header::{Header, Version},
    image::Image,
};
use super::{Elf, sections};
use crate::{
    Frame, LinkAddress,
    error::Cause,
    frames::MAX_INLINING_DEPTH,
    table::{Entry, Name},
};

const SECTIONS: [&str; 2] = [".gopclntab", ".data.rel.ro.gopclntab"];
const SIGNS_OF_GO: [&str; 2] = [".go.buildinfo", ".note.go.buildid"];
/// The most pairs of value and distance that are read for one address.
const MAX_STEPS: u32 = 1 << 22;
/// Longer names and paths are cut.
const MAX_TEXT_LENGTH: usize = 1 << 16;

const PCDATA_INL_TREE_INDEX: u64 = 2;
const FUNCDATA_INL_TREE: u64 = 3;
const FUNC_FLAG_TOP_FRAME: u8 = 1;
const FUNC_FLAG_SP_WRITE: u8 = 2;

/// The 32-bit fields of a `_func` that follow its entry.
#[derive(Clone, Copy)]
enum Field {
    Name = 0,
    PcSp = 3,
    PcFile = 4,
    PcLine = 5,
    PcDataCount = 6,
    Unit = 7,
}

#[derive(Clone, Copy)]
struct Function {
    entry: u64,
    /// The address of its [`Field`]s.
    fields: u64,
}

pub(super) struct GoTable {
    image: Image,
    header: Header,
    /// In order of address. Each runs up to the next.
    functions: Vec<Function>,
    end: u64,
}

impl GoTable {
    /// `None` if the file is not of a Go program.
    pub(super) fn load(elf: &Elf) -> Result<Option<Self>, Cause> {
        let Some(file) = elf.file().filter(|_| elf.has_code && !elf.is_relocatable) else {
            return Ok(None);
        };
        let section = SECTIONS.iter().find_map(|name| sections::find(&file, name));
        if section.is_none() && SIGNS_OF_GO.iter().all(|it| file.section_by_name(it).is_none()) {
            return Ok(None);
        }
        let image = Image::new(elf, &file);
        let header = match section {
            Some(it) => {
                Header::in_section(&image, it.address()..it.address().saturating_add(it.size()))
            }
            None => Header::search(&image),
        };
        let table = header.and_then(|header| Self::new(image, header));
        table.map(Some).map_err(|why| Cause::Damaged(".gopclntab", why.into()))
    }

    fn new(image: Image, header: Header) -> Result<Self, &'static str> {
        let mut table = Self { image, header, functions: Vec::new(), end: 0 };
        table.read_functab().ok_or("its list of functions is damaged")?;
        // Offsets do not show what a linker put between several sections of code.
        let fits = table.header.max_pc.is_none_or(|max_pc| max_pc == table.end)
            && (table.header.version < Version::Go18 || table.header.text != 0);
        if fits { Ok(table) } else { Err("its functions cannot be placed") }
    }

    fn read_functab(&mut self) -> Option<()> {
        let (image, header) = (&self.image, &self.header);
        let has_offsets = header.version >= Version::Go18;
        let size = if has_offsets { 4 } else { image.pointer_size as u64 };
        let room = image.bytes(header.functab)?.len() as u64;
        if (2 * header.function_count + 1) * size > room {
            return None;
        }
        let cell = |index: u64| match size {
            4 if has_offsets => image.u32(header.functab + 4 * index).map(u64::from),
            _ => image.word(header.functab, index),
        };
        let entry = |index: u64| header.text.checked_add(cell(2 * index)?);
        for index in 0..header.function_count {
            let fields = header.funcs.checked_add(cell(2 * index + 1)?)?.checked_add(size)?;
            let function = Function { entry: entry(index)?, fields };
            self.name_address(function).filter(|&name| image.bytes(name).is_some())?;
            self.functions.push(function);
        }
        self.end = entry(header.function_count)?;
        self.functions.iter().map(|it| it.entry).chain([self.end]).is_sorted().then_some(())
    }

    /// Appends the functions. Their names are in the file, which must be the table's first text.
    pub(super) fn read_symbols(&self, elf: &Elf, entries: &mut Vec<Entry>) {
        let ends = self.functions.iter().skip(1).map(|next| next.entry).chain([self.end]);
        entries.extend(self.functions.iter().zip(ends).filter_map(|(&function, end)| {
            let address = self.name_address(function)?;
            let start = usize::try_from(elf.file_offset(LinkAddress(address))?.0).ok()?;
            let bytes = self.image.bytes(address).filter(|bytes| bytes[0] != 0)?;
            let name = Name::plain(start..start + bytes.len());
            Some(Entry::sized(function.entry, end - function.entry, name))
        }));
    }

    /// The line and the inlined calls of an address, innermost first.
    pub(super) fn frames(&self, LinkAddress(mut pc): LinkAddress) -> Option<Vec<Frame>> {
        let function = self.function_at(pc)?;
        let (mut frames, steps) = (Vec::new(), &mut { MAX_STEPS });
        let tree = self.inline_tree(function);
        while frames.len() <= MAX_INLINING_DEPTH {
            let mut value = |table| u32::try_from(self.value(function, table?, pc, steps)?).ok();
            let line = value(self.field(function, Field::PcLine))?;
            let file = value(self.field(function, Field::PcFile));
            let file = file.and_then(|file| self.file(function, file)).unwrap_or_default();
            let frame = Frame::at_line(&String::from_utf8_lossy(file), line, 0);
            let Some((call, (_, calls))) = value(tree.map(|(indexes, _)| indexes)).zip(tree) else {
                frames
                    .push(frame.in_function(Some(self.name(self.name_address(function)?)?), false));
                return Some(frames);
            };
            // The size of an `inlinedCall`, and where its name and its parent's pc are.
            let [size, name, parent] =
                if self.header.version == Version::Go20 { [16, 4, 8] } else { [20, 12, 16] };
            let field = |at| self.image.u32(calls.checked_add(u64::from(call) * size + at)?);
            let name = self.header.funcnametab.checked_add(field(name)?.into())?;
            frames.push(frame.in_function(Some(self.name(name)?), true));
            pc = function.entry.checked_add(field(parent)?.into())?;
        }
        None
    }

    #[cfg(feature = "dwarf")]
    pub(super) fn frame(&self, pc: u64) -> Option<GoFrame> {
        let function = self.function_at(pc)?;
        let name = self.text(self.name_address(function)?)?.strip_prefix(b"runtime.");
        // Functions have had flags only since 1.17.
        let flags = match name.unwrap_or_default() {
            b"goexit" | b"mstart" | b"rt0_go" => FUNC_FLAG_TOP_FRAME,
            b"asmcgocall" | b"gogo" | b"mcall" | b"morestack" | b"systemstack" => {
                FUNC_FLAG_SP_WRITE
            }
            _ if self.header.version == Version::Go2 => 0,
            _ => self.last_fields(function)?.1[1],
        };
        if flags & FUNC_FLAG_TOP_FRAME != 0 {
            return Some(GoFrame::Top);
        }
        if flags & FUNC_FLAG_SP_WRITE != 0 {
            return Some(GoFrame::WritesSp);
        }
        let size =
            self.value(function, self.field(function, Field::PcSp)?, pc, &mut { MAX_STEPS })?;
        Some(match name.unwrap_or_default() {
            b"asyncPreempt" | b"sigpanic" => GoFrame::Injected(size.try_into().ok()?),
            _ => GoFrame::Called(size.try_into().ok()?),
        })
    }

    fn function_at(&self, pc: u64) -> Option<Function> {
        let after = self.functions.partition_point(|function| function.entry <= pc);
        self.functions[..after].last().copied().filter(|_| pc < self.end)
    }

    fn field(&self, function: Function, field: Field) -> Option<u32> {
        self.image.u32(function.fields.checked_add(4 * field as u64)?)
    }

    /// From 1.16 on: the end of a `_func`, and its `funcID`, `flag`, padding and `nfuncdata`.
    fn last_fields(&self, function: Function) -> Option<(u64, [u8; 4])> {
        let offset = if self.header.version == Version::Go20 { 36 } else { 32 };
        let address = function.fields.checked_add(offset)?;
        Some((address.checked_add(4)?, *self.image.bytes(address)?.first_chunk()?))
    }

    fn name_address(&self, function: Function) -> Option<u64> {
        self.header.funcnametab.checked_add(self.field(function, Field::Name)?.into())
    }

    fn text(&self, address: u64) -> Option<&[u8]> {
        let bytes = self.image.bytes(address)?;
        let bytes = &bytes[..bytes.len().min(MAX_TEXT_LENGTH)];
        Some(&bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())])
    }

    fn name(&self, address: u64) -> Option<String> {
        Some(String::from_utf8_lossy(self.text(address)?).into())
    }

    fn file(&self, function: Function, number: u32) -> Option<&[u8]> {
        let unit = match self.header.version {
            Version::Go2 => 0,
            _ => self.field(function, Field::Unit)?,
        };
        let slot = self.header.cutab.checked_add(4 * (u64::from(unit) + u64::from(number)))?;
        let offset = self.image.u32(slot).filter(|&offset| offset != u32::MAX)?;
        self.text(self.header.filetab.checked_add(offset.into())?)
    }

    /// The table of which call each pc is in, and the address of the calls.
    ///
    /// Before 1.16 their form changed without a new magic number, so those are not read.
    fn inline_tree(&self, function: Function) -> Option<(u32, u64)> {
        let (pcdata, [.., funcdata_count]) = self.last_fields(function)?;
        let pcdata_count = u64::from(self.field(function, Field::PcDataCount)?);
        if pcdata_count <= PCDATA_INL_TREE_INDEX || u64::from(funcdata_count) <= FUNCDATA_INL_TREE {
            return None;
        }
        let funcdata = pcdata.checked_add(4 * pcdata_count)?;
        let calls = match self.header.version {
            Version::Go2 => return None,
            Version::Go16 => {
                let pointers = funcdata.checked_next_multiple_of(self.image.pointer_size as u64)?;
                self.image.word(pointers, FUNCDATA_INL_TREE).filter(|&pointer| pointer != 0)?
            }
            Version::Go18 | Version::Go20 => {
                let offset = self.image.u32(funcdata.checked_add(4 * FUNCDATA_INL_TREE)?)?;
                self.header.gofunc.filter(|_| offset != u32::MAX)?.checked_add(offset.into())?
            }
        };
        Some((self.image.u32(pcdata + 4 * PCDATA_INL_TREE_INDEX)?, calls))
    }

    /// Runs a table of changes to a value, each with how far the new value holds.
    fn value(&self, function: Function, table: u32, pc: u64, steps: &mut u32) -> Option<i32> {
        let start = self.header.pctab.checked_add(table.into()).filter(|_| table != 0)?;
        let mut bytes = object::Bytes(self.image.bytes(start)?);
        let mut varint = || u32::try_from(bytes.read_uleb128().ok()?).ok();
        let (mut value, mut end) = (-1i32, function.entry);
        while end <= pc {
            *steps = steps.checked_sub(1)?;
            let change = varint()?;
            if change == 0 && end != function.entry {
                return None;
            }
            value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
            let distance = u64::from(varint()?) * self.header.quantum;
            end = end.checked_add(distance)?;
        }
        Some(value)
    }
}

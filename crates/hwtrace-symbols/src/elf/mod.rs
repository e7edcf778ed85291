//! ELF files.

#[cfg(feature = "dwarf")]
mod debug_sections;
mod mini_debug_info;
mod plt;
mod sections;
mod segments;
#[cfg(feature = "dwarf")]
mod split_dwarf;
#[cfg(feature = "dwarf")]
mod supplement;
mod symbols;

use std::ops::Range;

use hwtrace_regs::{Arch, Width};
use object::{
    Endianness, File, Object, ObjectKind, elf,
    read::elf::{ElfFile, FileHeader, NoteIterator, ProgramHeader, SectionHeader},
};

use self::segments::Segments;
pub(crate) use self::set::ElfSet;
#[cfg(feature = "dwarf")]
pub(crate) use self::{debug_sections::Need, split_dwarf::SplitFiles};
use crate::{
    BuildId, LinkAddress,
    bytes::Bytes,
    error::Cause,
    placement::{Placement, Segment},
};

/// Real files have a handful of note sections. This bounds the work on others.
const MAX_NOTE_SECTIONS: usize = 256;

/// Runs the same generic code on a file of either class.
macro_rules! with_class {
    ($file:expr, $elf:ident => $body:expr) => {
        match $file {
            object::File::Elf32($elf) => Some($body),
            object::File::Elf64($elf) => Some($body),
            _ => None,
        }
    };
}

// These come after the macro that they use.
mod go;
mod set;
#[cfg(feature = "dwarf")]
mod unwind;

/// One file whose headers are sound.
#[derive(Clone)]
pub(crate) struct Elf {
    bytes: Bytes,
    /// In full, unlike a `BuildId`.
    build_id: Option<Vec<u8>>,
    segments: Segments,
    /// A module has no segments, so its sections of code say where addresses lie in the file.
    module_code: Segments,
    arch: Option<Arch>,
    has_code: bool,
    is_relocatable: bool,
    has_symtab: bool,
    has_dwarf: bool,
}

impl Elf {
    pub(crate) fn parse(bytes: Bytes) -> Result<Self, Cause> {
        let file = File::parse(&*bytes)?;
        let (build_id, segments) = with_class!(&file, elf => (build_id(elf), segments(elf)))
            .ok_or_else(|| Cause::NotElf("it has another object format".into()))?;
        Ok(Self {
            build_id,
            segments: Segments::new(segments),
            module_code: Segments::new(sections::module_code(&file)),
            arch: with_class!(&file, elf => arch(elf)).flatten(),
            has_code: with_class!(&file, elf => has_code(elf)) == Some(true),
            is_relocatable: file.kind() == ObjectKind::Relocatable,
            has_symtab: file.symbol_table().is_some(),
            has_dwarf: sections::find(&file, ".debug_info").is_some(),
            bytes,
        })
    }

    fn file(&self) -> Option<File<'_>> {
        File::parse(&*self.bytes).ok()
    }

    pub(crate) fn build_id(&self) -> Option<BuildId> {
        BuildId::new(self.full_build_id()?)
    }

    pub(crate) fn full_build_id(&self) -> Option<&[u8]> {
        self.build_id.as_deref()
    }

    pub(crate) fn check_build_id(&self, expected: Option<BuildId>) -> Result<(), Cause> {
        match (expected, self.build_id()) {
            (None, _) => Ok(()),
            (Some(expected), Some(found)) if expected.matches(&found) => Ok(()),
            (Some(expected), found) => Err(Cause::WrongBuildId { expected, found }),
        }
    }

    pub(crate) fn placement(&self) -> Placement {
        if self.is_relocatable {
            Placement::MappingStart(LinkAddress(0))
        } else {
            Placement::Segments(self.segments.to_vec())
        }
    }

    pub(crate) fn arch(&self) -> Option<Arch> {
        self.arch
    }

    /// The bytes from `address` to the end of its segment, or of a file that was cut short.
    pub(crate) fn loaded_bytes(&self, address: u64) -> Option<&[u8]> {
        if !self.has_code {
            return None;
        }
        let (offset, length) = self.segments.find(address)?;
        let rest = self.bytes.get(usize::try_from(offset).ok()?..)?;
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        Some(&rest[..rest.len().min(length)]).filter(|bytes| !bytes.is_empty())
    }

    pub(crate) fn file_offset(&self, address: LinkAddress) -> Option<crate::FileOffset> {
        let parts = if self.is_relocatable { &self.module_code } else { &self.segments };
        parts.find(address.0).map(|(offset, _)| crate::FileOffset(offset))
    }

    pub(crate) fn code_segments(&self) -> impl Iterator<Item = Range<crate::FileOffset>> {
        let range = |it: &Segment| it.offset..it.offset.saturating_add(it.file_size);
        let ranges = self.segments.iter().filter(|it| it.executable).map(range);
        ranges.map(|it| crate::FileOffset(it.start)..crate::FileOffset(it.end))
    }

    pub(crate) fn code_starts(&self) -> impl Iterator<Item = LinkAddress> {
        self.segments.iter().filter(|it| it.executable).map(|it| LinkAddress(it.address))
    }

    /// The address at which the file's first byte is linked.
    pub(crate) fn base(&self) -> Option<LinkAddress> {
        self.segments.first().map(|first| LinkAddress(first.address.wrapping_sub(first.offset)))
    }

    pub(crate) fn extent(&self) -> Option<std::ops::Range<LinkAddress>> {
        let end = self.segments.iter().map(|it| it.address.saturating_add(it.memory_size)).max()?;
        // An x86 kernel links its per-CPU data at 0.
        let starts = self.segments.iter().map(|it| it.address).filter(|it| it >> 63 == end >> 63);
        Some(LinkAddress(starts.min()?)..LinkAddress(end))
    }

    /// Whether both load the same ranges of memory, as a binary and its debug file do.
    pub(crate) fn has_layout_of(&self, other: &Self) -> bool {
        let range = |segment: &Segment| (segment.address, segment.memory_size);
        !self.segments.is_empty()
            && self.segments.iter().map(range).eq(other.segments.iter().map(range))
    }

    /// A debug file has none.
    pub(crate) fn has_code(&self) -> bool {
        self.has_code
    }

    pub(crate) fn is_stripped(&self) -> bool {
        !(self.has_symtab && self.has_dwarf)
    }

    pub(crate) fn adds_to(&self, other: &Self) -> bool {
        (self.has_symtab && !other.has_symtab) || (self.has_dwarf && !other.has_dwarf)
    }

    pub(crate) fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The checksum that a `.gnu_debuglink` to this file holds.
    pub(crate) fn checksum(&self) -> u32 {
        crc32fast::hash(&self.bytes)
    }

    /// The name and checksum of the separate debug file.
    pub(crate) fn debug_link(&self) -> Option<(&[u8], u32)> {
        self.file()?.gnu_debuglink().ok()?
    }
}

fn arch<H: FileHeader>(file: &ElfFile<'_, H>) -> Option<Arch> {
    let class = if file.is_64() { Width::Bits64 } else { Width::Bits32 };
    Arch::from_elf(file.elf_header().e_machine(file.endian()).0, class)
}

fn build_id<H: FileHeader>(file: &ElfFile<'_, H>) -> Option<Vec<u8>> {
    let (endian, data) = (file.endian(), file.data());
    let sections = file.elf_section_table().iter().map(|section| section.notes(endian, data));
    let segments = file.elf_program_headers().iter().map(|segment| segment.notes(endian, data));
    let mut notes = sections.chain(segments).flatten().flatten().take(MAX_NOTE_SECTIONS);
    notes.find_map(|notes| build_id_among(notes, endian)).map(Vec::from)
}

fn build_id_among<H: FileHeader>(notes: NoteIterator<'_, H>, endian: H::Endian) -> Option<&[u8]> {
    notes
        .map_while(Result::ok)
        .find(|it| it.name() == elf::ELF_NOTE_GNU && it.n_type(endian) == elf::NT_GNU_BUILD_ID)
        .map(|note| note.desc())
}

/// The build id in bare notes of this host's byte order, such as `/sys/kernel/notes`.
pub(crate) fn build_id_in_native_notes(notes: &[u8]) -> Option<BuildId> {
    let endian = Endianness::default();
    let notes = NoteIterator::<elf::FileHeader32<Endianness>>::new(endian, 4, notes).ok()?;
    BuildId::new(build_id_among(notes, endian)?)
}

fn segments<H: FileHeader>(file: &ElfFile<'_, H>) -> Vec<Segment> {
    let endian = file.endian();
    let loads = file.elf_program_headers().iter().filter(|it| it.p_type(endian) == elf::PT_LOAD);
    let mut segments: Vec<_> = loads
        .map(|header| Segment {
            offset: header.p_offset(endian).into(),
            address: header.p_vaddr(endian).into(),
            file_size: header.p_filesz(endian).into(),
            memory_size: header.p_memsz(endian).into(),
            align: header.p_align(endian).into(),
            executable: header.p_flags(endian).contains(elf::PF_X),
        })
        .collect();
    if !has_code(file) && segments.iter().any(|it| it.executable && it.file_size < it.memory_size) {
        restore_offsets(&mut segments);
    }
    segments
}

fn has_code<H: FileHeader>(file: &ElfFile<'_, H>) -> bool {
    let text = file.elf_section_table().section_by_name(file.endian(), b".text");
    text.is_none_or(|(_, text)| text.sh_type(file.endian()) != elf::SHT_NOBITS)
}

/// A debug file has lost its binary's offsets. Linkers use the lowest that alignment allows.
fn restore_offsets(segments: &mut [Segment]) {
    let mut end = 0u64;
    for segment in segments {
        let padding = segment.address.wrapping_sub(end) % segment.align.max(1);
        segment.offset = end.wrapping_add(padding);
        segment.file_size = segment.memory_size;
        end = segment.offset.wrapping_add(segment.file_size);
    }
}

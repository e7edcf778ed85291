//! Makes DWARF sections ready to parse: decompressed and, in a module, relocated.

use byteorder::{BigEndian, ByteOrder, LittleEndian};
use gimli::{DwarfSections, RunTimeEndian, SectionId};
use object::{
    Architecture, CompressionFormat, File, Object, ObjectSection, ObjectSymbol, RelocationKind,
    RelocationTarget, Section, SymbolKind,
};

use super::{
    Elf,
    sections::{Places, find},
};
use crate::{bytes::SectionBytes, dwarf::Sections, unpack::MAX_RATIO};

/// What a reader needs. Other sections are not worth decompressing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    Lines,
    Types,
}

impl Need {
    pub(super) fn includes(self, id: SectionId) -> bool {
        FOR_LINES.contains(&id) || self == Self::Types && FOR_TYPES.contains(&id)
    }
}

const FOR_TYPES: [SectionId; 3] =
    [SectionId::DebugLoc, SectionId::DebugLocLists, SectionId::DebugTypes];
const FOR_LINES: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

pub(super) fn load(elf: &Elf, need: Need) -> Option<Sections> {
    let file = elf.file()?;
    let sections = DwarfSections::load(|id| match find(&file, id.name()) {
        Some(section) if need.includes(id) => contents(elf, &file, &section).ok_or(()),
        _ => Ok(SectionBytes::Owned(Vec::new())),
    });
    Some(Sections { sections: sections.ok()?, endian: endian(&file) })
}

pub(super) fn endian(file: &File<'_>) -> RunTimeEndian {
    if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big }
}

pub(super) fn contents(
    elf: &Elf,
    file: &File<'_>,
    section: &Section<'_, '_>,
) -> Option<SectionBytes> {
    let range = section.compressed_file_range().ok()?;
    let stored = range.data(&*elf.bytes).ok()?;
    let has_relocations = elf.is_relocatable && section.relocations().next().is_some();
    if range.format == CompressionFormat::None && !has_relocations {
        let start = usize::try_from(range.offset).ok()?;
        let range = start..start + stored.data.len();
        return Some(SectionBytes::Shared(elf.bytes.clone(), range));
    }
    if stored.uncompressed_size / MAX_RATIO > stored.data.len() as u64 {
        return None;
    }
    let mut bytes = stored.decompress().ok()?.into_owned();
    if has_relocations {
        relocate(file, section, &mut bytes)?;
    }
    Some(SectionBytes::Owned(bytes))
}

/// Fails on any relocation that is not understood, since wrong lines are worse than none.
fn relocate(file: &File<'_>, section: &Section<'_, '_>, bytes: &mut [u8]) -> Option<()> {
    let places = Places::new(file);
    for (offset, relocation) in section.relocations() {
        let symbol = match (relocation.kind(), relocation.target()) {
            (RelocationKind::None, _) => continue,
            (RelocationKind::Absolute, RelocationTarget::Symbol(index)) => {
                file.symbol_by_index(index).ok()?
            }
            _ => return None,
        };
        let bias = symbol.section_index().and_then(|it| places.get(it)).map_or(0, |it| it.bias);
        let is_thumb =
            file.architecture() == Architecture::Arm && symbol.kind() == SymbolKind::Text;
        let target = (symbol.address() & !u64::from(is_thumb)).wrapping_add(bias);

        let size = usize::from(relocation.size() / 8);
        let field = bytes.get_mut(usize::try_from(offset).ok()?..)?.get_mut(..size)?;
        let value = target.wrapping_add_signed(relocation.addend());
        let store =
            if file.is_little_endian() { store::<LittleEndian> } else { store::<BigEndian> };
        store(field, value, relocation.has_implicit_addend())?;
    }
    Some(())
}

fn store<Order: ByteOrder>(field: &mut [u8], value: u64, add_old: bool) -> Option<()> {
    let size = Some(field.len()).filter(|size| (1..=8).contains(size))?;
    let old = if add_old { Order::read_uint(field, size) } else { 0 };
    Order::write_uint(field, old.wrapping_add(value) & u64::MAX >> (64 - 8 * size), size);
    Some(())
}

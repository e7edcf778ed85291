//! A Go program's memory as the loader leaves it, at its link addresses.

use hwtrace_regs::Endian;
use object::{
    Object,
    read::elf::{ElfFile, FileHeader, Rela, SectionHeader},
};

use crate::elf::Elf;

pub(super) struct Image {
    elf: Elf,
    endian: Endian,
    pub(super) pointer_size: usize,
    /// The places and values of pointers, in order. Some linkers leave zeros in the file for them.
    relocations: Vec<(u64, u64)>,
}

impl Image {
    pub(super) fn new(elf: &Elf, file: &object::File<'_>) -> Self {
        let mut relocations =
            with_class!(file, elf => relative_relocations(elf)).unwrap_or_default();
        relocations.sort_unstable();
        let pointer_size = if file.is_64() { 8 } else { 4 };
        let endian = if file.is_little_endian() { Endian::Little } else { Endian::Big };
        Self { elf: elf.clone(), endian, pointer_size, relocations }
    }

    pub(super) fn bytes(&self, address: u64) -> Option<&[u8]> {
        self.elf.loaded_bytes(address)
    }

    pub(super) fn u32(&self, address: u64) -> Option<u32> {
        self.endian.read_u32(self.bytes(address)?)
    }

    /// The pointer-sized field with this index, in a structure that has only such fields.
    pub(super) fn word(&self, structure: u64, index: u64) -> Option<u64> {
        let address = structure.checked_add(index * self.pointer_size as u64)?;
        if let Ok(index) = self.relocations.binary_search_by_key(&address, |it| it.0) {
            return Some(self.relocations[index].1);
        }
        match self.pointer_size {
            4 => self.u32(address).map(u64::from),
            _ => self.endian.read_u64(self.bytes(address)?),
        }
    }

    /// The addresses of pointers to `target`.
    pub(super) fn pointers_to(&self, target: u64) -> impl Iterator<Item = u64> {
        let relocated = self.relocations.iter().filter(move |it| it.1 == target);
        relocated.map(|it| it.0).chain(self.find(self.encode(target, self.pointer_size)))
    }

    pub(super) fn encode(&self, value: u64, size: usize) -> Vec<u8> {
        match size {
            4 => self.endian.u32_bytes(value as u32).into(),
            _ => self.endian.u64_bytes(value).into(),
        }
    }

    /// The addresses of some bytes. Data is in the last segments, so those go first.
    pub(super) fn find(&self, needle: Vec<u8>) -> impl Iterator<Item = u64> {
        // Go's programs have a handful. More could all be the same bytes.
        const MAX_SEGMENTS: usize = 16;

        self.elf.segments.iter().rev().take(MAX_SEGMENTS).flat_map(move |segment| {
            let bytes = self.bytes(segment.address).unwrap_or_default();
            let found = memchr::memmem::find_iter(bytes, &needle).into_owned();
            found.map(|offset| segment.address.wrapping_add(offset as u64))
        })
    }
}

fn relative_relocations<H: FileHeader>(file: &ElfFile<'_, H>) -> Vec<(u64, u64)> {
    let endian = file.endian();
    let sections = [".rela.dyn", ".rela"].into_iter().filter_map(|it| file.section_by_name(it));
    let tables =
        sections.filter_map(|it| it.elf_section_header().rela(endian, file.data()).ok()?);
    let relative = tables.flat_map(|(table, _)| table).filter(|it| it.r_sym(endian, false) == 0);
    relative.map(|it| (it.r_offset(endian).into(), it.r_addend(endian).into() as u64)).collect()
}

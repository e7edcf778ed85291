//! Names for PLT stubs.
//!
//! Linkers order and size their stubs in many ways. So each is decoded to find the GOT slot that
//! it jumps through, and that slot's relocation names the function.

use std::collections::HashMap;

use object::{
    Object, ObjectSection, elf,
    read::elf::{ElfFile, FileHeader, Rela, SectionHeader, Sym},
};

use super::symbols::Strings;
use crate::table::{Entry, Form};

struct Stub {
    address: u64,
    size: u64,
    slot: u64,
}

/// Appends a `name@plt` entry for each stub, on x86-64 and AArch64.
pub(super) fn read<H: FileHeader>(file: &ElfFile<'_, H>, text: u8, entries: &mut Vec<Entry>) {
    let endian = file.endian();
    let decode = match file.elf_header().e_machine(endian) {
        elf::EM_X86_64 => x86_64_stub,
        elf::EM_AARCH64 => aarch64_stub,
        _ => return,
    };
    let symbols = file.elf_dynamic_symbol_table();
    let Some(strings) = Strings::new(file, symbols, text) else { return };

    let mut stubs = HashMap::new();
    for section in [".plt", ".plt.sec", ".plt.got"].iter().flat_map(|it| file.section_by_name(it)) {
        let code = section.data().unwrap_or_default();
        let mut position = 0;
        while let Some(rest) = code.get(position..) {
            let stub = decode(section.address().wrapping_add(position as u64), rest);
            position += stub.as_ref().map_or(4, |stub| stub.size as usize);
            stubs.extend(stub.map(|stub| (stub.slot, stub)));
        }
    }

    let sections = [".rela.plt", ".rela.dyn"].iter().flat_map(|it| file.section_by_name(it));
    let tables =
        sections.filter_map(|it| it.elf_section_header().rela(endian, file.data()).ok()?);
    entries.extend(tables.flat_map(|(table, _)| table).filter_map(|relocation| {
        let symbol = symbols.symbol(relocation.symbol(endian, false)?).ok()?;
        let stub = stubs.remove(&relocation.r_offset(endian).into())?;
        let name = strings.name(symbol.st_name(endian), Form::Stub)?;
        Some(Entry::sized(stub.address, stub.size, name))
    }));
}

/// `[endbr64] [bnd] jmp *slot(%rip)`, and then padding or the code for lazy binding.
fn x86_64_stub(address: u64, code: &[u8]) -> Option<Stub> {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    const BND: [u8; 1] = [0xf2];
    const JMP: [u8; 2] = [0xff, 0x25];
    const TWO_BYTE_NOP: [u8; 2] = [0x66, 0x90];

    if !address.is_multiple_of(8) {
        return None;
    }
    let rest = code.strip_prefix(&ENDBR64).unwrap_or(code);
    let rest = rest.strip_prefix(&BND).unwrap_or(rest);
    let (distance, rest) = rest.strip_prefix(&JMP)?.split_first_chunk()?;
    let length = (code.len() - rest.len()) as u64;
    let slot = address.wrapping_add(length).wrapping_add(i32::from_le_bytes(*distance) as u64);
    let size = if length == 6 && rest.starts_with(&TWO_BYTE_NOP) { 8 } else { 16 };
    Some(Stub { address, size, slot })
}

/// `[bti c]; adrp x16, slot; ldr x17, [x16, slot]; add x16, x16, slot; [autia1716]; br x17`.
fn aarch64_stub(address: u64, code: &[u8]) -> Option<Stub> {
    const BTI_C: u32 = 0xd503_245f;
    const BR_X17: u32 = 0xd61f_0220;

    // Instructions are little-endian even where data is not.
    let words = code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    let mut words = (0..6).map(|index| index * 4).zip(words).peekable();
    words.next_if(|&(_, word)| word == BTI_C);
    let (position, adrp) = words.next_if(|&(_, word)| word & 0x9f00_001f == 0x9000_0010)?;
    let (_, ldr) = words.next_if(|&(_, word)| word & 0xffc0_03ff == 0xf940_0211)?;
    let (last, _) = words.find(|&(_, word)| word == BR_X17)?;

    let pages = (((adrp << 8) as i32 >> 13) << 2) | (adrp >> 29 & 3) as i32;
    let page = (address.wrapping_add(position) & !0xfff).wrapping_add((pages as u64) << 12);
    Some(Stub {
        address,
        size: last + 4,
        slot: page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8),
    })
}

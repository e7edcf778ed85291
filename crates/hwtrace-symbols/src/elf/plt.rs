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
use crate::table::{Entry, Form, Name};

const STUBS: [&str; 5] = [".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"];
/// Go's linker calls the third `.rela`.
const RELOCATIONS: [&str; 4] = [".rela.plt", ".rela.iplt", ".rela.dyn", ".rela"];
/// How many of an indirect function's names compete for its stub.
const MAX_ALIASES: usize = 16;

/// Decodes the stub at an address, and gives its length without padding.
type Decoder = fn(u64, &[u8]) -> Option<(usize, Stub)>;

struct Stub {
    /// With its padding, unless the next stub comes sooner.
    size: u64,
    target: Target,
}

#[derive(Clone, Copy)]
enum Target {
    Slot(u64),
    /// The stub has the function of this entry in `.rela.plt` bound.
    Lazy(u32),
}

/// Appends a `name@plt` entry for each stub, on x86-64, AArch64 and RISC-V.
///
/// A stub within one file, as all of a static program's are, is named after one of `ifuncs`: the
/// indirect functions, in order of their resolvers' addresses.
pub(super) fn read<H: FileHeader>(
    file: &ElfFile<'_, H>,
    text: u8,
    ifuncs: &[Entry],
    entries: &mut Vec<Entry>,
) {
    let endian = file.endian();
    let (decode, irelative): (Decoder, _) = match file.elf_header().e_machine(endian) {
        elf::EM_X86_64 => (x86_64_stub, elf::R_X86_64_IRELATIVE),
        elf::EM_AARCH64 => (aarch64_stub, elf::R_AARCH64_IRELATIVE),
        elf::EM_RISCV => (riscv_stub, elf::R_RISCV_IRELATIVE),
        _ => return,
    };
    let relocations = |name| {
        let header = file.section_by_name(name).map(|section| section.elf_section_header());
        header.and_then(|it| it.rela(endian, file.data()).ok()?).map_or(&[][..], |it| it.0)
    };

    let lazy = relocations(".rela.plt");
    let mut by_slot = HashMap::<u64, Vec<(u64, u64)>>::new();
    for section in STUBS.iter().filter_map(|name| file.section_by_name(name)) {
        let code = section.data().unwrap_or_default();
        for (address, Stub { size, target }) in stubs(section.address(), code, decode) {
            let slot = match target {
                Target::Slot(slot) => Some(slot),
                Target::Lazy(index) => {
                    lazy.get(index as usize).map(|it| it.r_offset(endian).into())
                }
            };
            if let Some(slot) = slot {
                by_slot.entry(slot).or_default().push((address, size));
            }
        }
    }

    let symbols = file.elf_dynamic_symbol_table();
    let strings = Strings::new(file, symbols, text);
    for relocation in RELOCATIONS.into_iter().flat_map(relocations) {
        let index = relocation.symbol(endian, false);
        // Most relocations are of plain pointers.
        if index.is_none() && relocation.r_type(endian, false) != irelative {
            continue;
        }
        let Some(stubs) = by_slot.remove(&relocation.r_offset(endian).into()) else { continue };
        for (address, size) in stubs {
            let Some(index) = index else {
                let resolver = relocation.r_addend(endian).into() as u64;
                let first = ifuncs.partition_point(|it| it.address < resolver);
                let aliases = ifuncs[first..].iter().take_while(|it| it.address == resolver);
                entries.extend(aliases.take(MAX_ALIASES).map(|ifunc| {
                    let name = Name { form: Form::Stub, ..ifunc.name.clone() };
                    Entry { binding: ifunc.binding, ..Entry::sized(address, size, name) }
                }));
                continue;
            };
            let symbol = symbols.symbol(index).ok().zip(strings.as_ref());
            let name =
                symbol.and_then(|(it, strings)| strings.name(it.st_name(endian), Form::Stub));
            entries.extend(name.map(|name| Entry::sized(address, size, name)));
        }
    }
}

/// The stubs of a section, with their addresses.
fn stubs(start: u64, code: &[u8], decode: Decoder) -> Vec<(u64, Stub)> {
    let mut stubs: Vec<(u64, Stub)> = Vec::new();
    let mut position = 0;
    while let Some(rest) = code.get(position..) {
        let address = start.wrapping_add(position as u64);
        let Some((length, stub)) = decode(address, rest) else {
            position += 4;
            continue;
        };
        if let Some((before, last)) = stubs.last_mut() {
            last.size = last.size.min(address.wrapping_sub(*before));
        }
        stubs.push((address, Stub { size: stub.size.min(rest.len() as u64), ..stub }));
        position += length.next_multiple_of(4);
    }
    stubs
}

/// After an optional `endbr64`, one of:
///
/// - `[bnd] jmp *slot(%rip)`, the usual one;
/// - `mov $index, %r11d; jmp *slot(%rip)`, which is mold's;
/// - `mov slot(%rip), %r11` and a retpoline, which is lld's;
/// - `push $index; [bnd] jmp`, the lazy half of a stub whose other half is in `.plt.sec`.
fn x86_64_stub(address: u64, code: &[u8]) -> Option<(usize, Stub)> {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    const CALL: u8 = 0xe8;

    if !address.is_multiple_of(8) {
        return None;
    }
    let (operand, size) = match code.strip_prefix(&ENDBR64).unwrap_or(code) {
        [0xff, 0x25, operand @ ..]
        | [0xf2, 0xff, 0x25, operand @ ..]
        | [0x41, 0xbb, _, _, _, _, 0xff, 0x25, operand @ ..] => (operand, 16),
        [0x4c, 0x8b, 0x1d, operand @ ..] => {
            (operand, if operand.get(4) == Some(&CALL) { 32 } else { 16 })
        }
        &[0x68, a, b, c, d, 0xe9, ..] | &[0x68, a, b, c, d, 0xf2, 0xe9, ..] => {
            let target = Target::Lazy(u32::from_le_bytes([a, b, c, d]));
            return Some((16, Stub { size: 16, target }));
        }
        _ => return None,
    };
    let (distance, rest) = operand.split_first_chunk()?;
    let length = code.len() - rest.len();
    let end = address.wrapping_add(length as u64);
    let slot = end.wrapping_add_signed(i32::from_le_bytes(*distance).into());
    // The code for lazy binding may follow, and its operands are not to be taken for stubs.
    let length = if size == 32 || rest.first() == Some(&0x68) { size } else { length };
    Some((length, Stub { size: size as u64, target: Target::Slot(slot) }))
}

/// A stub's first instructions and their offsets. They are little-endian even where data is not.
fn words(code: &[u8]) -> impl Iterator<Item = (usize, u32)> {
    let words = code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    (0..6).map(|index| index * 4).zip(words)
}

/// `[bti c]; adrp x16, slot; ldr x17, [x16, slot]; [add x16, x16, slot]; [autia1716]; br x17`.
fn aarch64_stub(address: u64, code: &[u8]) -> Option<(usize, Stub)> {
    const BTI_C: u32 = 0xd503_245f;
    const BR_X17: u32 = 0xd61f_0220;

    let mut words = words(code).peekable();
    words.next_if(|&(_, word)| word == BTI_C);
    let (position, adrp) = words.next_if(|&(_, word)| word & 0x9f00_001f == 0x9000_0010)?;
    let (_, ldr) = words.next_if(|&(_, word)| word & 0xffc0_03ff == 0xf940_0211)?;
    let (last, _) = words.find(|&(_, word)| word == BR_X17)?;

    let pages = (((adrp << 8) as i32 >> 13) << 2) | (adrp >> 29 & 3) as i32;
    let page = (address.wrapping_add(position as u64) & !0xfff).wrapping_add((pages as u64) << 12);
    let slot = page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8);
    let size = (last as u64 + 4).next_multiple_of(8);
    Some((last + 4, Stub { size, target: Target::Slot(slot) }))
}

/// `[lpad]; auipc t3, slot; ld t3, slot(t3); jalr t1, t3; nop`, with `lw` on RV32.
fn riscv_stub(address: u64, code: &[u8]) -> Option<(usize, Stub)> {
    const JALR_T1_T3: u32 = 0x000e_0367;

    let mut words = words(code).peekable();
    words.next_if(|&(_, word)| word & 0xfff == 0x017);
    let (position, auipc) = words.next_if(|&(_, word)| word & 0xfff == 0xe17)?;
    let (_, load) = words.next_if(|&(_, word)| word & 0xf_efff == 0xe_2e03)?;
    let (last, _) = words.next_if(|&(_, word)| word == JALR_T1_T3)?;

    let distance = i64::from(auipc as i32 & !0xfff) + i64::from(load as i32 >> 20);
    let slot = address.wrapping_add(position as u64).wrapping_add_signed(distance);
    Some((last + 4, Stub { size: 16, target: Target::Slot(slot) }))
}

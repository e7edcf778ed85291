//! PLT stubs, as each linker writes them.

use hwtrace_symbols::Binary;
use hwtrace_testkit::elf::{Binding, Contents, ElfBuilder, Machine};

use crate::support::*;

/// Puts two stubs into a PLT, and requires that each be named in full.
/// `stub` is given its address, its slot, and the index of its relocation.
#[track_caller]
fn check(machine: Machine, stub: impl Fn(u64, u64, u8) -> Vec<u8>) {
    let names = ["a", "b", "c", "d"];
    let elf = names.into_iter().fold(ElfBuilder::new(machine), ElfBuilder::import).build();
    let start = elf.address("a@plt");
    let first = stub(start, elf.address("d@got"), 3);
    let size = first.len() as u64;
    let mut code = [first, stub(start + size, elf.address("b@got"), 1)].concat();
    code.resize(64, 0);
    let mut bytes = elf.bytes().to_vec();
    bytes[start as usize - 0x40_0000..][..64].copy_from_slice(&code);
    let binary = Binary::from_elf(bytes).unwrap();
    let found = [0, size - 1, size, 2 * size - 1].map(|at| name_at(&binary, start + at));
    assert_eq!(found, ["d@plt", "d@plt", "b@plt", "b@plt"].map(Some), "{code:02x?}");
}

#[test]
fn x86_64() {
    let forms: [(&[u8], &[u8]); 9] = [
        (b"\xff\x25", b"\x68\0\0\0\0\xe9\xff\x25\0\0"),
        (b"\xff\x25", b"\x66\x90"),
        (b"\xff\x25", b"\xcc\xcc"),
        (b"\xf2\xff\x25", b"\x90"),
        (b"\xf3\x0f\x1e\xfa\xf2\xff\x25", b"\x0f\x1f\x44\0\0"),
        (b"\xf3\x0f\x1e\xfa\x41\xbb\0\0\0\0\xff\x25", b""),
        (b"\x41\xbb\0\0\0\0\xff\x25", b"\xcc\xcc\xcc\xcc"),
        (b"\x4c\x8b\x1d", b"\xe9\0\0\0\0\xcc\xcc\xcc\xcc"),
        (b"\x4c\x8b\x1d", b"\xe8\0\0\0\0\xe9\0\0\0\0\x68\0\0\0\0\xe9\0\0\0\0\xcc\xcc\xcc\xcc\xcc"),
    ];
    for (before, after) in forms {
        check(Machine::X86_64, |address, slot, _| {
            let distance = (slot - address) as u32 - before.len() as u32 - 4;
            [before, &distance.to_le_bytes(), after].concat()
        });
    }
    check(Machine::X86_64, |_, _, index| {
        [&b"\xf3\x0f\x1e\xfa\x68"[..], &[index], b"\0\0\0\xf2\xe9\0\0\0\0\x90"].concat()
    });
}

#[test]
fn aarch64() {
    const BTI: u32 = 0xd503_245f;
    const ADD: u32 = 0x9100_0210;
    const AUT: u32 = 0xd503_219f;
    const BR: u32 = 0xd61f_0220;
    const NOP: u32 = 0xd503_201f;
    let forms: [(&[u32], &[u32]); 4] = [
        (&[BTI], &[ADD, BR, NOP]),
        (&[], &[ADD, AUT, BR, NOP]),
        (&[BTI], &[ADD, AUT, BR]),
        (&[], &[BR, NOP]),
    ];
    for (before, after) in forms {
        check(Machine::Aarch64, |_, slot, _| {
            let load = [0xb000_0010, 0xf940_0211 | (slot as u32 & 0xfff) << 7];
            [before, &load, after].concat().into_iter().flat_map(u32::to_le_bytes).collect()
        });
    }
}

#[test]
fn riscv() {
    // ld and lw; and with a landing pad.
    for (load, pad) in [(0xe_3e03, 0), (0xe_2e03, 0), (0xe_3e03, 1)] {
        check(Machine::Riscv64, |address, slot, _| {
            let distance = (slot - address) as u32 - 4 * pad as u32;
            let high = (distance + 0x800) & !0xfff;
            let words = [0x17, 0xe17 | high, load | distance << 20, 0xe_0367, 0x13];
            words[1 - pad..][..4].iter().flat_map(|word| word.to_le_bytes()).collect()
        });
    }
}

#[test]
fn a_stub_for_an_indirect_function_has_its_name() {
    for machine in [Machine::X86_64, Machine::Aarch64, Machine::Riscv64] {
        let builder = ElfBuilder::new(machine)
            .indirect_function("strlen", 8)
            .binding(Binding::Local)
            .alias("resolver", "strlen", 0..8)
            .import("strlen");
        let (elf, stub) = (builder.build(), builder.build().address("strlen@plt"));
        assert_eq!(name_at(&load(&elf), stub), Some("strlen@plt"), "{machine:?}");

        let stripped = load(&builder.clone().contents(Contents::Stripped).build());
        assert_eq!(name_at(&stripped, stub), None);
        let debug = builder.contents(Contents::DebugOnly).build().bytes().to_vec();
        assert_eq!(name_at(&stripped.with_debug_file(debug).unwrap(), stub), Some("strlen@plt"));
    }
}

//! Damaged and extreme files give errors or fewer answers, never a crash.

use hwtrace_symbols::{Binary, ErrorKind, LinkAddress, Mapping};
use hwtrace_testkit::elf::{Compression, Layout, Machine};
use proptest::prelude::*;

use crate::{frames::program, support::*};

/// Whatever the file holds, a symbol covers the address that led to it.
fn check_lookups(binary: &Binary, addresses: &[u64]) {
    for &address in addresses.iter().chain(&[0, u64::MAX]) {
        let linked = binary.link_address(Mapping::new(0x40_1000, 0x1000, 0x1000), address);
        for address in linked.into_iter().chain([LinkAddress(address)]) {
            if let Some(symbol) = binary.symbol(address) {
                assert!(address.0 - symbol.address().0 < symbol.size().unwrap());
                assert!(binary.symbol_named(symbol.name()).is_some());
            }
            assert!(binary.frames(address).last().is_none_or(|frame| !frame.is_inlined()));
        }
    }
}

#[test]
fn survives_damage_to_any_byte() {
    for builder in [
        program(Machine::Aarch64).import("puts"),
        program(Machine::X86_64).import("puts").compression(Compression::Zlib),
        program(Machine::Ppc).relocatable(),
    ] {
        let elf = builder.layout(Layout::Lld).build_id(&[1; 20]).build();
        for (position, value) in (0..elf.bytes().len()).flat_map(|it| [(it, 0), (it, 0xff)]) {
            let mut bytes = elf.bytes().to_vec();
            bytes[position] = value;
            match Binary::from_elf(bytes) {
                Ok(binary) => check_lookups(&binary, &[elf.address("main") + 0x18]),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Malformed),
            }
        }
    }
}

#[test]
fn refuses_a_truncated_file() {
    let elf = program(Machine::S390x).build();
    for length in 0..elf.bytes().len() {
        let error = Binary::from_elf(elf.bytes()[..length].to_vec()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Malformed);
    }
}

#[test]
fn does_not_believe_a_huge_uncompressed_size() {
    let elf = program(Machine::X86_64).compression(Compression::Zlib).build();
    let mut bytes = elf.bytes().to_vec();
    // An alignment of 1 ends the compression header, and the zlib stream follows.
    let end = bytes.windows(9).position(|it| it == b"\x01\0\0\0\0\0\0\0\x78").unwrap();
    bytes[end - 8..end].copy_from_slice(&(1u64 << 40).to_le_bytes());
    let binary = Binary::from_elf(bytes).unwrap();
    assert_eq!(binary.frames(LinkAddress(elf.address("main"))), []);
    assert_eq!(name_at(&binary, elf.address("main")), Some("main"));
}

#[test]
fn leaves_a_name_mangled_if_it_would_explode() {
    // Each parameter is a template of the one before, twice.
    let digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars();
    let parameters: String = digits.map(|n| format!("S_IS{n}_S{n}_E")).collect();
    let name = format!("_Z1f1pIiiE{parameters}");
    assert_eq!(name_at(&Binary::from_symbols([(LinkAddress(0), 1, &name)]), 0), Some(&*name));

    let small = Binary::from_symbols([(LinkAddress(0), 1, "_Z1f1pIiiES_IS0_S0_E")]);
    assert_eq!(name_at(&small, 0), Some("f(p<int, int>, p<p<int, int>, p<int, int> >)"));
}

#[test]
fn gives_up_on_a_name_that_would_take_years_to_parse() {
    let lists = ["nw", "dl", "gsna", "srDT", "Lb"].map(|part| format!("DT{}", part.repeat(56)));
    let wide = format!("{}{}", "SaI".repeat(17), "i".repeat(2000));
    let nests = [format!("I{}", "L".repeat(28)), format!("Ncv{}", "T_I".repeat(28)), wide];
    for name in lists.iter().chain(&nests).map(|rest| format!("_Z1f{rest}")) {
        let names = [(LinkAddress(0), 1, &*name), (LinkAddress(1), 1, "_Z1fv")];
        let binary = Binary::from_symbols(names);
        assert_eq!((name_at(&binary, 0), name_at(&binary, 1)), (Some(&*name), Some("f()")));
    }
}

/// On a thread with less than the stack that Rust gives by default.
fn name_on_small_stack(name: &str) -> String {
    let demangle = || {
        let binary = Binary::from_symbols([(LinkAddress(0), 1, name)]);
        name_at(&binary, 0).unwrap().to_owned()
    };
    let builder = std::thread::Builder::new().stack_size(1536 << 10);
    std::thread::scope(|scope| builder.spawn_scoped(scope, demangle).unwrap().join().unwrap())
}

#[test]
fn a_name_of_any_depth_fits_a_threads_stack() {
    for depth in (1..130).chain([5_000]) {
        let types = [("P", ""), ("1aI", "E"), ("Fv", "E"), ("DTngst", "E"), ("A1_", "")];
        let types = types.map(|(open, close)| open.repeat(depth) + "i" + &close.repeat(depth));
        for parameter in types.into_iter().chain([format!("DT{}fp_E", "ng".repeat(depth))]) {
            let name = format!("_Z1f{parameter}");
            let readable = name_on_small_stack(&name);
            assert!(readable.starts_with('f') || (depth > 7 && readable == name), "{name}");
        }
    }
}

#[test]
fn so_does_a_nested_name_of_any_length() {
    for part in ["IiE", "C1"] {
        for length in [1_000, 20_000] {
            let name = format!("_ZN1a{}Ev", part.repeat(length));
            assert!(name_on_small_stack(&name) == name, "{length} of {part}");
        }
    }
}

#[test]
fn bounds_the_depth_of_inlining() {
    for (depth, frames) in [(400, 401), (401, 0)] {
        let function = x86().function("f", 8).line("f", 0, "a.c", 1);
        let elf = (0..depth).fold(function, |it, _| it.inlined("f", 0..8, "g", "a.c", 2)).build();
        assert_eq!(load(&elf).frames(LinkAddress(elf.address("f"))).len(), frames);
    }
}

proptest! {
    #[test]
    fn survives_any_text(
        text in r"((0|1000|f{16}|f{17}|x)[ \t](T|t|0|f{16}) ?(a|_end|\$x)?(\t\[m\]?)?\r?\n?){0,8}",
    ) {
        let addresses = [0x1000, 0x1008, u64::MAX - 1];
        check_lookups(&Binary::from_perf_map(text.clone()), &addresses);
        if let Ok(kernel) = Binary::from_kallsyms(text) {
            check_lookups(&kernel, &addresses);
            kernel.module(b"m").inspect(|module| check_lookups(module, &addresses));
        }
    }
}

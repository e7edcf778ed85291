//! Which symbol an address gets, and how it is spelled.

use hwtrace_symbols::{Binary, LinkAddress};
use hwtrace_testkit::elf::{Binding, Contents, ElfBuilder, Machine};

use crate::support::*;

const TEXT: u64 = 0x40_1000;

fn names(builder: ElfBuilder, offsets: &[u64]) -> String {
    let binary = load(&builder.build());
    let names = offsets.iter().map(|offset| name_at(&binary, TEXT + offset).unwrap_or("-"));
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn demangles_rust_and_cpp() {
    for (raw, readable) in [
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"),
        ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
        ("_ZNK5store5Table4findEPKc", "store::Table::find(char const*) const"),
        ("_Z3maxIiET_S0_S0_", "max<int>(int, int)"),
        ("_Z4workv.cold", "work() [clone .cold]"),
        ("_Znwm@@GLIBCXX_3.4", "operator new(unsigned long)"),
        ("memcpy@GLIBC_2.2.5", "memcpy"),
        ("i", "i"),
        ("_Znot_mangled", "_Znot_mangled"),
    ] {
        let binary = load(&x86().function(raw, 8).build());
        let symbol = binary.symbol(LinkAddress(TEXT + 7)).unwrap();
        assert_eq!((symbol.name(), symbol.raw_name()), (readable, raw));
        assert_eq!((symbol.address(), symbol.size()), (LinkAddress(TEXT), Some(8)));
        assert_eq!(binary.symbol_named(raw), Some(symbol));
        assert_eq!(binary.symbol_named(readable), Some(symbol));
        assert_eq!(binary.symbol_named("_Z"), None);
    }
}

#[test]
fn a_function_of_size_zero_runs_to_the_next_symbol_or_the_sections_end() {
    let builder = x86()
        .function("start", 0)
        .padding(0x10)
        .function("sized", 0x10)
        .padding(0x10)
        .label("last")
        .padding(0x10)
        .label("_etext")
        .init_function("elsewhere", 0x10);
    let offsets = [0, 0xf, 0x10, 0x20, 0x30, 0x3f, 0x40];
    assert_eq!(names(builder, &offsets), "start start sized - last last elsewhere");
    assert_eq!(names(x86().function("only", 0).padding(4), &[3, 4]), "only -");
}

#[test]
fn a_function_of_size_zero_claims_nothing_more_in_a_file_with_neither_symbols_nor_tables() {
    let stripped = x86().contents(Contents::Stripped).function("exported", 0).padding(0x40);
    assert_eq!(names(stripped, &[0, 1]), "exported -");
}

#[test]
fn a_variable_of_size_zero_covers_nothing() {
    let elf = x86().variable("marker", 0).zeroed_variable("later", 0x10).build();
    assert_eq!(load(&elf).symbol_named("marker").unwrap().size(), None);
}

#[test]
fn skips_mapping_symbols_and_local_labels() {
    let labels = ["$x", "$d", "$a", "$t", "$x.12", "$xrv64i2p1_c2p0", ".L7"];
    let start = ElfBuilder::new(Machine::Aarch64).function("start", 0).padding(4);
    let builder = labels.iter().fold(start, |builder, label| builder.label(label).padding(4));
    assert_eq!(names(builder.label("$top").padding(4), &[4, 31, 32]), "start start $top");
}

#[test]
fn clears_the_thumb_bit() {
    let builder = ElfBuilder::new(Machine::Arm).function("a", 2).function("b", 2);
    assert_eq!(names(builder, &[0, 1, 2, 3, 4]), "a a b b -");
}

#[test]
fn chooses_among_aliases() {
    let local = || x86().function("local", 8).binding(Binding::Local);
    let weak = || local().alias("_weak", "local", 0..8).binding(Binding::Weak);
    let global = || weak().alias("___global", "local", 0..8);
    assert_eq!(names(local().alias("unsized", "local", 0..0).padding(8), &[0, 8]), "local -");
    assert_eq!(names(weak(), &[0]), "_weak");
    assert_eq!(names(global(), &[0]), "___global");
    assert_eq!(names(global().alias("__longer_global", "local", 0..8), &[0]), "__longer_global");
    assert_eq!(load(&global().build()).symbol_named("local").unwrap().name(), "local");
}

#[test]
fn nested_symbols_do_not_hide_the_rest_of_the_outer_one() {
    let builder = x86()
        .function("outer", 0x40)
        .alias("head", "outer", 0..4)
        .alias("middle", "outer", 0x10..0x20)
        .alias("inner", "middle", 4..8)
        .alias("label", "outer", 0x30..0x30);
    let offsets = [0, 4, 0x10, 0x14, 0x18, 0x20, 0x30, 0x3f];
    assert_eq!(names(builder, &offsets), "head outer middle inner middle outer outer outer");
}

#[test]
fn a_stripped_file_has_its_dynamic_symbols() {
    let builder = x86().function("public", 8).function("private", 8).binding(Binding::Local);
    assert_eq!(names(builder.clone(), &[0, 8]), "public private");
    assert_eq!(names(builder.contents(Contents::Stripped), &[0, 8]), "public -");
}

#[test]
fn names_plt_stubs() {
    for machine in [Machine::X86_64, Machine::Aarch64, Machine::Riscv64] {
        let builder = ElfBuilder::new(machine).function("main", 8).import("puts").import("_Znwm");
        let elf = builder.build();
        let binary = load(&elf);
        assert_eq!(name_at(&binary, elf.address("puts@plt") + 15), Some("puts@plt"));
        let stub = binary.symbol(LinkAddress(elf.address("_Znwm@plt"))).unwrap();
        assert_eq!(stub.name(), "operator new(unsigned long)@plt");
        assert_eq!(binary.symbol_named("_Znwm@plt"), Some(stub));
        assert_eq!(binary.symbol_named("puts"), None);
    }
}

#[test]
fn names_need_not_be_utf8() {
    let binary = Binary::from_symbols([(LinkAddress(8), 8, b"caf\xe9")]);
    assert_eq!(name_at(&binary, 8), Some("caf\u{fffd}"));
}

#[test]
fn lists_every_symbol_with_its_binding() {
    let builder = x86().function("_Z4workv", 8).binding(Binding::Local);
    let binary = load(&builder.function("spare", 8).binding(Binding::Weak).build());
    let mut symbols = Vec::from_iter(binary.symbols().map(|it| (it.name_bytes(), it.is_local())));
    symbols.sort_unstable();
    assert_eq!(symbols, [(&b"_Z4workv"[..], true), (b"spare", false)]);
}

//! The tables that a binary lends to an unwinder.

use hwtrace_regs::{Arch, Mask, Registers, Width};
use hwtrace_symbols::{Binary, LinkAddress};
use hwtrace_testkit::elf::{Cfi, CfiOp, Contents, ElfBuilder, Machine};
use hwtrace_unwind::{ByteOrder, Code, End, Mappings, Unwinder};

const MAIN: u64 = 0x40_1000;

fn program() -> ElfBuilder {
    ElfBuilder::new(Machine::Riscv64).build_id(&[7; 20]).function("main", 0x40)
}

fn root() -> Cfi {
    Cfi::new(Machine::Riscv64).function(MAIN..MAIN + 0x40, [(0, CfiOp::Undefined(1))])
}

fn binary(elf: ElfBuilder) -> Binary {
    Binary::from_elf(elf.build().bytes().to_vec()).unwrap()
}

/// How a stack ends that is sampled in `main`.
fn end(binary: &Binary) -> End {
    let space = Mappings::new(0)
        .with(0..u64::MAX, Code::Module { module: binary.unwind_module().unwrap(), bias: 0 });
    let registers = Registers::new(Arch::Riscv64, Mask(0b101), Width::Bits64, [MAIN, 0x7000]);
    Unwinder::new(ByteOrder::Little).unwind(&registers, &[], &space).end()
}

#[test]
fn tables_come_from_either_section() {
    assert_eq!(end(&binary(program())), End::NoTables);
    assert_eq!(end(&binary(program().section(".eh_frame", &root().eh_frame(0)))), End::Root);
    assert_eq!(end(&binary(program().section(".debug_frame", &root().debug_frame()))), End::Root);
}

#[test]
fn a_debug_file_adds_its_debug_frame() {
    let stripped = binary(program().contents(Contents::Stripped));
    assert_eq!(end(&stripped), End::NoTables);
    let debug =
        program().contents(Contents::DebugOnly).section(".debug_frame", &root().debug_frame());
    assert_eq!(end(&stripped.with_debug_file(debug.build().bytes().to_vec()).unwrap()), End::Root);
}

#[test]
fn lists_of_symbols_and_kernel_modules_have_none() {
    assert!(Binary::from_perf_map("1000 10 f\n").unwind_module().is_none());
    assert!(binary(program().relocatable()).unwind_module().is_none());
}

#[test]
fn a_function_of_size_zero_ends_where_the_tables_say() {
    let names = |described: std::ops::Range<u64>| {
        let cfi = Cfi::new(Machine::Riscv64).function(described, []);
        let elf = ElfBuilder::new(Machine::Riscv64).function("sizeless", 0).padding(0x40);
        let binary = binary(elf.section(".eh_frame", &cfi.eh_frame(0)));
        [0xf, 0x10, 0x20].map(|offset| binary.symbol(LinkAddress(MAIN + offset)).is_some())
    };
    assert_eq!(names(MAIN..MAIN + 0x10), [true, false, false]);
    assert_eq!(names(MAIN + 0x20..MAIN + 0x40), [true, true, false]);
}

//! Stripped Go programs.

use hwtrace_regs::{Arch, Registers};
use hwtrace_symbols::{Binary, ErrorKind, LinkAddress};
use hwtrace_testkit::elf::{GoProgram, Machine};
use hwtrace_unwind::{ByteOrder, Code, End, Mappings, Unwinder};

use crate::{frames::frames, support::*};

const WORK: u64 = GoProgram::TEXT + 0x40;

fn programs() -> impl Iterator<Item = GoProgram> {
    GoProgram::RELEASES.into_iter().flat_map(|release| {
        let own = |machine| GoProgram::new(machine, release);
        let merged = |machine| GoProgram { has_section: false, ..own(machine) };
        let relocated = |program| GoProgram { is_relocated: true, ..program };
        let machines = [Machine::X86_64, Machine::Aarch64, Machine::I386, Machine::S390x];
        let pies = [own(Machine::X86_64), merged(Machine::X86_64)].map(relocated);
        [&machines.map(own)[..], &machines.map(merged), &pies].concat()
    })
}

#[test]
fn names_lines_and_inlined_calls() {
    for program in programs() {
        let binary = load(&program.build());
        let names =
            [-1, 0, 0x3f, 0x7f, 0x80].map(|at| name_at(&binary, WORK.wrapping_add_signed(at)));
        let [goexit, work, last] = ["runtime.goexit", "main.work", "runtime.nanotime1"].map(Some);
        assert_eq!(names, [goexit, work, work, last, None], "{program:?}");

        assert_eq!(frames(&binary, WORK + 0x1f), ["main.work work.go:10"], "{program:?}");
        let expected: &[&str] = match program.release {
            2 => &["main.work add.go:3"],
            _ => &["main.add add.go:3 inlined", "main.work work.go:10"],
        };
        assert_eq!(frames(&binary, WORK + 0x20), expected, "{program:?}");
        assert!(binary.warnings().is_empty());
    }
}

/// The callers of a sample whose link register, if it has one, leads to `runtime.goexit`.
fn callers(binary: &Binary, pc: u64, stack: &[u64]) -> (Vec<u64>, End) {
    let (arch, module) = (binary.arch().unwrap(), binary.unwind_module().unwrap());
    let value = |register| match register {
        _ if register == arch.pc() => pc,
        _ if register == arch.sp() => 0x7000,
        _ if Some(register) == arch.return_address() => GoProgram::TEXT + 4,
        _ => 0,
    };
    let mask = arch.unwind_mask();
    let registers = Registers::new(arch, mask, arch.width(), mask.registers(arch).map(value));
    let stack = Vec::from_iter(stack.iter().flat_map(|word| word.to_le_bytes()));
    let space = Mappings::new(0).with(1..u64::MAX, Code::Module { module, bias: 0 });
    let mut unwinder = Unwinder::new(ByteOrder::Little);
    let backtrace = unwinder.unwind(&registers, &stack, &space);
    (backtrace.frames()[1..].iter().map(|frame| frame.address()).collect(), backtrace.end())
}

#[test]
fn frame_sizes() {
    let (again, root) = (WORK + 0x10, GoProgram::TEXT + 4);
    for release in GoProgram::RELEASES {
        for machine in [Machine::X86_64, Machine::Aarch64, Machine::Riscv64] {
            let binary = load(&GoProgram::new(machine, release).build());
            let stack: &[u64] = match binary.arch() {
                Some(Arch::X86_64) => &[0, 0, 0, 0, again, 0, 0, 0, 0, root],
                _ => &[again, 0, 0, 0, root, 0, 0, 0],
            };
            assert_eq!(callers(&binary, WORK + 8, stack), (vec![again, root], End::Root));
            assert_eq!(callers(&binary, WORK + 4, &[root]), (vec![root], End::Root));
            if release > 2 {
                assert_eq!(callers(&binary, WORK + 0x48, stack), (vec![], End::NoTables));
            }
        }
    }
}

#[test]
fn a_damaged_table_gives_a_warning_and_no_names() {
    let elf = GoProgram::new(Machine::X86_64, 20).build();
    let start = load(&elf).file_offset(LinkAddress(elf.address("pclntab"))).unwrap().0 as usize;
    // The magic number, the count of functions, the first entry, a name, and the end of the code.
    for offset in [0, 11, 0x203, 0x287, 0x500 + 21 * 8] {
        let mut bytes = elf.bytes().to_vec();
        bytes[start + offset] = 0x70;
        let binary = Binary::from_elf(bytes).unwrap();
        assert_eq!((name_at(&binary, WORK), binary.frames(LinkAddress(WORK))), (None, vec![]));
        assert_eq!(binary.warnings()[0].kind(), ErrorKind::Malformed, "{offset:#x}");
    }
}

#[test]
fn a_call_that_is_inlined_into_itself_ends() {
    let elf = GoProgram::new(Machine::X86_64, 20).build();
    let start = load(&elf).file_offset(LinkAddress(elf.address("pclntab"))).unwrap().0 as usize;
    let mut bytes = elf.bytes().to_vec();
    bytes[start + 0x490] = 0x20;
    assert_eq!(Binary::from_elf(bytes).unwrap().frames(LinkAddress(WORK + 0x20)), []);
}

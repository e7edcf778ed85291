//! The frames that Linux pushes for signal handlers.
//!
//! A handler returns to a trampoline that makes the `sigreturn` call. Its tables are often missing
//! (arm64, musl) or say nothing of the saved registers (RISC-V, s390x), so its code is recognised.

use hwtrace_regs::Arch;

use crate::{
    Module,
    abi::{Abi, Column},
    rule::{Kind, Rule, Value},
};

struct Trampoline {
    /// Its instructions, none of which moves the stack pointer.
    code: &'static [&'static [u8]],
    /// How far above the stack pointer the saved registers start.
    context: i32,
}

const fn trampoline(code: &'static [&'static [u8]], context: i32) -> Trampoline {
    Trampoline { code, context }
}

const INT_80: &[u8] = &[0xcd, 0x80];
const SYSCALL: &[u8] = &[0x0f, 0x05];
const ARM_SVC: &[u8] = &[0, 0, 0, 0xef];
const THUMB_SVC: &[u8] = &[0, 0xdf];
const RISCV_SIGRETURN: &[&[u8]] = &[&[0x93, 0x08, 0xb0, 0x08], &[0x73, 0, 0, 0]];

/// Where there are two sizes of frame, the larger is that of a handler with `SA_SIGINFO`.
fn trampolines(arch: Arch) -> &'static [Trampoline] {
    const X86: &[Trampoline] = &[
        trampoline(&[&[0x58, 0xb8, 119, 0, 0, 0, 0xcd, 0x80]], 20),
        // The same, once it has popped the signal's number.
        trampoline(&[&[0xb8, 119, 0, 0, 0], INT_80], 16),
        trampoline(&[&[0xb8, 173, 0, 0, 0], INT_80], 176),
    ];
    const X86_64: &[Trampoline] = &[
        trampoline(&[&[0x48, 0xc7, 0xc0, 15, 0, 0, 0], SYSCALL], 40),
        trampoline(&[&[0xb8, 15, 0, 0, 0], SYSCALL], 40),
    ];
    const ARM: &[Trampoline] = &[
        trampoline(&[&[119, 0x70, 0xa0, 0xe3], ARM_SVC], 32),
        trampoline(&[&[173, 0x70, 0xa0, 0xe3], ARM_SVC], 160),
        trampoline(&[&[0x4f, 0xf0, 119, 0x07], THUMB_SVC], 32),
        trampoline(&[&[0x4f, 0xf0, 173, 0x07], THUMB_SVC], 160),
        trampoline(&[&[119, 0x27], THUMB_SVC], 32),
        trampoline(&[&[173, 0x27], THUMB_SVC], 160),
    ];
    const AARCH64: &[Trampoline] =
        &[trampoline(&[&[0x68, 0x11, 0x80, 0xd2], &[1, 0, 0, 0xd4]], 312)];
    const RISCV32: &[Trampoline] = &[trampoline(RISCV_SIGRETURN, 288)];
    const RISCV64: &[Trampoline] = &[trampoline(RISCV_SIGRETURN, 304)];
    const S390X: &[Trampoline] =
        &[trampoline(&[&[0x0a, 119]], 184), trampoline(&[&[0x0a, 173]], 344)];
    match arch {
        Arch::X86 => X86,
        Arch::X86_64 => X86_64,
        Arch::Arm => ARM,
        Arch::Aarch64 => AARCH64,
        Arch::Riscv32 => RISCV32,
        Arch::Riscv64 => RISCV64,
        Arch::S390x => S390X,
        _ => &[],
    }
}

/// The rule at a link address, if a trampoline starts there or was interrupted there.
pub(crate) fn rule_at(
    module: &Module<'_>,
    address: u64,
    is_interrupted: bool,
    abi: &Abi,
) -> Option<Rule> {
    let starts_at = |trampoline: &Trampoline, address| {
        let mut parts = trampoline.code.iter();
        parts.try_fold(module.bytes_at(address)?, |rest, part| rest.strip_prefix(*part))
    };
    let found = trampolines(abi.arch).iter().find(|trampoline| {
        let done = 0..if is_interrupted { trampoline.code.len() } else { 1 };
        let mut distances =
            done.map(|count| trampoline.code[..count].iter().map(|it| it.len() as u64).sum());
        distances.any(|distance| starts_at(trampoline, address.wrapping_sub(distance)).is_some())
    });
    found.map(|trampoline| rule(trampoline.context, abi))
}

/// The rule of the vDSO's trampoline, where it has only one and every handler returns to that.
pub(crate) fn rule_in_vdso(abi: &Abi) -> Option<Rule> {
    match trampolines(abi.arch) {
        [only] => Some(rule(only.context, abi)),
        _ => None,
    }
}

fn rule(context: i32, abi: &Abi) -> Rule {
    let saved = |slot: u8| Value::Load(abi.sp, context + abi.word() * i32::from(slot));
    let make = |pc_slot, registers: &mut dyn Iterator<Item = (u8, Column)>| {
        let registers = registers.map(|(slot, column)| (column, saved(slot)));
        let mut rule = Rule::new(Kind::Signal, Value::Unknown, saved(pc_slot)).restoring(registers);
        rule.cfa = rule.value_of(abi.sp);
        rule
    };
    match abi.arch {
        Arch::X86 => make(10, &mut (0..).zip([7, 6, 5, 4, 3, 2, 1, 0])),
        Arch::X86_64 => {
            make(16, &mut (0..).zip([8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7]))
        }
        Arch::Arm => make(15, &mut (0..).zip(0..15)),
        Arch::Aarch64 => make(32, &mut (0..).zip(0..32)),
        Arch::S390x => make(0, &mut (1..).zip(0..16)),
        _ => make(0, &mut (1..).zip(1..32)),
    }
}

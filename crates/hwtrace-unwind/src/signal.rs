//! The frames that Linux pushes for signal handlers.
//!
//! A handler returns to a trampoline that makes the `sigreturn` call. Its tables are often missing
//! (arm64, musl) or say nothing of the saved registers (RISC-V, s390x), so its code is recognised.
//! The offsets are those of `struct rt_sigframe` and its like, in each architecture's signal code.

use hwtrace_regs::Arch;

use crate::{
    Module,
    abi::{Abi, Column},
    rule::{Kind, Rule, Value},
    site::Site,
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

/// Where there are two sizes of frame, the last is for `SA_SIGINFO` and the first is not.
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

impl Trampoline {
    /// Whether it lies so that `done` of its instructions come before `address`.
    fn is_at(&self, module: &Module<'_>, address: u64, done: usize) -> bool {
        let distance: u64 = self.code[..done].iter().map(|it| it.len() as u64).sum();
        let bytes = module.bytes_at(address.wrapping_sub(distance)).unwrap_or_default();
        self.code.iter().try_fold(bytes, |rest, part| rest.strip_prefix(*part)).is_some()
    }
}

/// The rule at a link address, if a trampoline starts there or was interrupted there.
pub(crate) fn rule_at(module: &Module<'_>, site: Site, abi: &Abi) -> Option<Rule> {
    let found = trampolines(abi.arch).iter().find(|trampoline| {
        let mut done = 0..if site.is_interrupted { trampoline.code.len() } else { 1 };
        done.any(|done| trampoline.is_at(module, site.address, done))
    });
    found.map(|trampoline| rule(trampoline.context, abi))
}

/// The rule during the `sigreturn` call, when the pc has passed the trampoline's end.
pub(crate) fn rule_in_system_call(module: &Module<'_>, site: Site, abi: &Abi) -> Option<Rule> {
    let ends_here =
        |it: &&Trampoline| site.is_interrupted && it.is_at(module, site.address, it.code.len());
    // Of two that end alike, the later has done more.
    trampolines(abi.arch).iter().rfind(ends_here).map(|trampoline| rule(trampoline.context, abi))
}

/// The rule at the start of a trampoline whose code is not at hand.
pub(crate) fn rule_on_return(has_info: bool, abi: &Abi) -> Option<Rule> {
    let all = trampolines(abi.arch);
    Some(rule(if has_info { all.last() } else { all.first() }?.context, abi))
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

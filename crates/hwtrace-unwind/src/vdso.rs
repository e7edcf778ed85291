//! Frames in a vDSO whose image is missing.
//!
//! That is common: perf keeps a copy only if a sample fell in it, and never a 32-bit task's.

use hwtrace_regs::Arch;

use crate::{
    End,
    abi::{Abi, CFA},
    memory::Stack,
    rule::{Kind, Rule, Value},
    signal,
};

/// The vDSO calls nothing outside itself, so what returns into it is a signal's handler.
pub(crate) fn rule_after_handler(sp: u64, stack: &Stack<'_>, abi: &Abi) -> Option<Rule> {
    // Where there are two kinds of frame, one of them has a pointer into itself.
    let points_into_frame = |at, to| stack.word(stack.offset(sp, at)) == Some(stack.offset(sp, to));
    let has_info = match abi.arch {
        Arch::X86 => points_into_frame(4, 12),
        Arch::S390x => !points_into_frame(168, 176),
        Arch::Aarch64 | Arch::Riscv32 | Arch::Riscv64 => true,
        _ => return None,
    };
    signal::rule_on_return(has_info, abi)
}

/// 32-bit x86 makes its system calls in the vDSO, having pushed ecx, edx and ebp.
pub(crate) fn rule_in_system_call(sp: u64, fp: u64, stack: &Stack<'_>, abi: &Abi) -> Option<Rule> {
    if abi.arch != Arch::X86 || stack.word(sp) != Some(fp) {
        return None;
    }
    let kind = Kind::Guess(End::MissingBinary);
    let mut rule = Rule::new(kind, Value::Sum(abi.sp, 16), Value::Load(CFA, -4));
    rule.keeps_others = true;
    Some(rule)
}

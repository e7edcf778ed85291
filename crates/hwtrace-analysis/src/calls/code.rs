//! What the instructions around a branch say about the stack, which the trace does not show.

use hwtrace::regs::Arch;
use hwtrace::{Address, Recording};
use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind, Register};

/// Functions that switch stacks are short.
const MAX_SEARCH_BYTES: u64 = 16 << 10;
const X86_CALL_BYTES: u64 = 5;
const PAUSE_LFENCE: [u8; 5] = [0xf3, 0x90, 0x0f, 0xae, 0xe8];
const INT3: u8 = 0xcc;

fn arch(recording: &Recording<'_>, ip: Address) -> Option<Arch> {
    recording.locate(ip).and_then(|it| it.binary()?.arch()).or_else(|| recording.arch())
}

fn is_x86(recording: &Recording<'_>, ip: Address) -> bool {
    matches!(arch(recording, ip), Some(Arch::X86 | Arch::X86_64))
}

/// Whether a direct call only wants its return address pushed: to read the IP, or to trap
/// speculation in a retpoline.
pub(super) fn never_returns(recording: &Recording<'_>, ip: Address, target: Address) -> bool {
    let next = ip.value().wrapping_add(X86_CALL_BYTES);
    // The trap lies between the two.
    let Some(skipped @ ..32) = target.value().checked_sub(next) else { return false };
    let is_trap = |code: &[u8]| code.starts_with(&PAUSE_LFENCE) || skipped == 1 && code[0] == INT3;
    let code = || recording.code(ip.with_value(next)).filter(|code| !code.is_empty());
    is_x86(recording, ip) && (skipped == 0 || code().is_some_and(is_trap))
}

/// Whether a return follows `mov %reg,(%rsp)`, which makes it a retpoline's indirect jump.
pub(super) fn returns_to_register(recording: &Recording<'_>, ip: Address) -> bool {
    let code = recording.code(ip.with_value(ip.value().wrapping_sub(3)));
    matches!(code, Some(&[0x89, modrm, 0x24, ..]) if modrm & 0xc7 == 0x04) && is_x86(recording, ip)
}

/// Whether a function, in its `offset` bytes before `ip`, takes its stack pointer from elsewhere.
///
/// `longjmp`, `swapcontext`, unwinders and the schedulers of green threads do.
pub(super) fn loads_stack_pointer(recording: &Recording<'_>, ip: Address, offset: u64) -> bool {
    if offset > MAX_SEARCH_BYTES {
        return false;
    }
    let start = ip.with_value(ip.value().wrapping_sub(offset));
    let code = recording.code(start).unwrap_or_default();
    let code = code.get(..offset as usize).unwrap_or_default();
    match arch(recording, ip) {
        Some(Arch::X86) => x86_loads_stack_pointer(code, 32),
        Some(Arch::X86_64) => x86_loads_stack_pointer(code, 64),
        Some(Arch::Aarch64) => a64_loads_stack_pointer(code),
        _ => false,
    }
}

fn x86_loads_stack_pointer(code: &[u8], bitness: u32) -> bool {
    let (sp, fp) = match bitness {
        32 => (Register::ESP, Register::EBP),
        _ => (Register::RSP, Register::RBP),
    };
    // To restore it from a copy of its own is no switch.
    let mut copies = vec![fp];
    for instruction in Decoder::new(bitness, code, DecoderOptions::NONE) {
        let is_load = instruction.op1_kind() == OpKind::Memory;
        let to = instruction.op0_register();
        let from = if is_load { instruction.memory_base() } else { instruction.op1_register() };
        match instruction.mnemonic() {
            Mnemonic::Mov if to == sp && !copies.contains(&from) => return true,
            Mnemonic::Xchg if to == sp || !is_load && from == sp => return true,
            Mnemonic::Mov if from == sp && !is_load && to != Register::None => copies.push(to),
            _ => {}
        }
    }
    false
}

fn a64_loads_stack_pointer(code: &[u8]) -> bool {
    /// `ADD Xd|SP, Xn|SP, #0`, of which MOV to or from SP is an alias.
    const MOV: u32 = 0x9100_0000;
    const SP: u32 = 31;
    const FP: u32 = 29;
    let mut copies = 1u32 << FP | 1 << SP;
    for word in code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)) {
        let (to, from) = (word & 31, word >> 5 & 31);
        if word & !0x3ff != MOV {
            continue;
        }
        if to == SP && copies >> from & 1 == 0 {
            return true;
        }
        copies |= u32::from(from == SP) << to;
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn restoring_a_copy_of_the_stack_pointer_is_no_switch() {
        let (save, restore) = ([0x48, 0x89, 0xe3], [0x48, 0x89, 0xdc]); // %rsp and %rbx
        assert!(x86_loads_stack_pointer(&restore, 64));
        assert!(x86_loads_stack_pointer(&[0x48, 0x8b, 0x23], 64)); // mov (%rbx),%rsp
        assert!(!x86_loads_stack_pointer(&[save, restore].concat(), 64));
        assert!(!x86_loads_stack_pointer(&[0x48, 0x89, 0xec], 64)); // mov %rbp,%rsp

        let [save, restore, leave] = [0x9100_03f3, 0x9100_027f, 0x9100_03bf].map(u32::to_le_bytes);
        assert!(a64_loads_stack_pointer(&restore)); // mov sp, x19
        assert!(!a64_loads_stack_pointer(&[save, restore, leave].concat()));
    }
}

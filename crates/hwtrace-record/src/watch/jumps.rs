//! Finds the returns and jumps in a function's code.
//!
//! It reads straight through, since no jump leads to a `catch` or to the cases of a `switch`.

use std::collections::HashSet;

use hwtrace_regs::Arch;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Jump {
    Return,
    /// Perhaps on a condition.
    To(u64),
    /// Through a pointer. Those that are plainly a `switch` are left out.
    Indirect,
}

/// Why a function's calls cannot be timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Obstacle {
    #[error("its returns can be found only in x86, arm64 and RISC-V code")]
    Architecture,
    #[error("the file does not say where its code ends")]
    NoCode,
    #[error("its code at {0:#x} is data, or an instruction that is not known")]
    Undecodable(u64),
    #[error("the kernel cannot probe its authenticated return at {0:#x}")]
    Authenticated(u64),
    #[error(
        "it returns at once, never, or only by way of a pointer or another file; time its caller, \
         or the function that it jumps to"
    )]
    NoReturn,
    #[error("it has {0} ways out, which is too many to probe; time its caller")]
    TooMany(usize),
    #[error("this Go program keeps its goroutine in no register, so nothing tells its calls apart")]
    Goroutine,
}

type Jumps = Result<Vec<(u64, Jump)>, Obstacle>;

/// Gives them with their addresses.
pub(super) fn find(arch: Arch, code: &[u8], start: u64) -> Jumps {
    match arch {
        Arch::X86 => x86(32, code, start),
        Arch::X86_64 => x86(64, code, start),
        Arch::Aarch64 => a64(code, start),
        Arch::Riscv64 => riscv64(code, start),
        _ => Err(Obstacle::Architecture),
    }
}

fn x86(bitness: u32, code: &[u8], start: u64) -> Jumps {
    let (mut jumps, mut starts, mut last) = (Vec::new(), HashSet::new(), Instruction::default());
    for it in Decoder::with_ip(bitness, code, start, DecoderOptions::NONE) {
        starts.insert(it.ip());
        let is_direct = matches!(it.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64);
        // A switch adds its table's address to the entry, or is marked `notrack`.
        let is_sum = it.op0_kind() == OpKind::Register
            && (last.mnemonic(), last.op0_register()) == (Mnemonic::Add, it.op0_register());
        let is_switch = is_sum || it.segment_prefix() == Register::DS;
        let jump = match it.mnemonic() {
            Mnemonic::INVALID => return Err(Obstacle::Undecodable(it.ip())),
            Mnemonic::Ret => Some(Jump::Return),
            Mnemonic::Call => None,
            _ if is_direct => Some(Jump::To(it.near_branch_target())),
            Mnemonic::Jmp if !is_switch => Some(Jump::Indirect),
            _ => None,
        };
        jumps.extend(jump.map(|jump| (it.ip(), jump)));
        last = it;
    }
    // A probe in the middle of an instruction would change it, so we must have kept in step.
    for &(_, jump) in &jumps {
        if let Jump::To(target) = jump
            && target.wrapping_sub(start) < code.len() as u64
            && !starts.contains(&target)
        {
            return Err(Obstacle::Undecodable(target));
        }
    }
    Ok(jumps)
}

fn a64(code: &[u8], start: u64) -> Jumps {
    let (mut jumps, mut literals, mut last) = (Vec::new(), HashSet::new(), 0);
    for (index, &bytes) in code.as_chunks().0.iter().enumerate() {
        let (address, word) = (start.wrapping_add(4 * index as u64), u32::from_le_bytes(bytes));
        if literals.contains(&address) {
            continue;
        }
        let target = |shift: u32, bits| address.wrapping_add(signed(word >> shift, bits) << 2);
        let is_switch = last & 0xff00_0000 == 0x8b00_0000 && last & 31 == word >> 5 & 31; // ADD
        let jump = match word {
            0xd65f_0bff | 0xd65f_0fff => return Err(Obstacle::Authenticated(address)),
            _ if word & 0xffff_fc1f == 0xd65f_0000 => Some(Jump::Return),
            _ if word & 0xffff_fc1f == 0xd61f_0000 && !is_switch => Some(Jump::Indirect),
            _ if word & 0xfc00_0000 == 0x1400_0000 => Some(Jump::To(target(0, 26))), // B
            _ if word & 0xff00_0000 == 0x5400_0000 => Some(Jump::To(target(5, 19))), // B.cond
            _ if word & 0x7e00_0000 == 0x3400_0000 => Some(Jump::To(target(5, 19))), // CBZ, CBNZ
            _ if word & 0x7e00_0000 == 0x3600_0000 => Some(Jump::To(target(5, 14))), // TBZ, TBNZ
            // LDR (literal). A probe on the constant that it loads would change it.
            _ if word & 0x3b00_0000 == 0x1800_0000 => {
                let words = match (word >> 30, word >> 26 & 1) {
                    (1, _) => 2,
                    (2, 1) => 4,
                    _ => 1,
                };
                literals.extend((0..words).map(|index| target(5, 19).wrapping_add(4 * index)));
                None
            }
            _ => None,
        };
        jumps.extend(jump.map(|jump| (address, jump)));
        last = word;
    }
    jumps.retain(|(address, _)| !literals.contains(address));
    Ok(jumps)
}

fn riscv64(code: &[u8], start: u64) -> Jumps {
    const RA: u32 = 1;
    let (mut jumps, mut at, mut last) = (Vec::new(), 0, 0);
    while let Some(&first) = code.get(at) {
        let (address, length) = (start.wrapping_add(at as u64), if first & 3 == 3 { 4 } else { 2 });
        let bytes = code.get(at..at + length).filter(|_| first & 0x1f != 0x1f);
        let bytes = bytes.ok_or(Obstacle::Undecodable(address))?;
        let word = bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        // An offset's bits are scattered. Each piece is its place in the word, its length, and its
        // place in the offset.
        let to = |pieces: &[(u32, u32, u32)], bits| {
            let piece =
                |&(from, count, to): &(u32, u32, u32)| (word >> from & !(!0 << count)) << to;
            Jump::To(address.wrapping_add(signed(pieces.iter().map(piece).sum(), bits)))
        };
        let through = |register| if register == RA { Jump::Return } else { Jump::Indirect };
        let follows_auipc = last & 0xfff == (word >> 15 & 31) << 7 | 0x17;
        let jump = match word {
            // JALR, JAL and the branches, of which the first two must not link.
            _ if word & 0x7fff == 0x67 && follows_auipc => {
                let offset = signed(last & !0xfff, 32).wrapping_add(signed(word >> 20, 12));
                Some(Jump::To(address.wrapping_sub(4).wrapping_add(offset)))
            }
            _ if word & 0x7fff == 0x67 => Some(through(word >> 15 & 31)),
            _ if word & 0xfff == 0x6f => {
                Some(to(&[(21, 10, 1), (20, 1, 11), (12, 8, 12), (31, 1, 20)], 21))
            }
            _ if word & 0x7f == 0x63 => {
                Some(to(&[(8, 4, 1), (25, 6, 5), (7, 1, 11), (31, 1, 12)], 13))
            }
            // C.JR, C.J, and C.BEQZ with C.BNEZ.
            _ if word & 0xf07f == 0x8002 => Some(through(word >> 7 & 31)),
            _ if word & 0xe003 == 0xa001 => {
                let low = [(3, 3, 1), (11, 1, 4), (2, 1, 5), (7, 1, 6)];
                let high = [(6, 1, 7), (9, 2, 8), (8, 1, 10), (12, 1, 11)];
                Some(to([low, high].as_flattened(), 12))
            }
            _ if word & 0xc003 == 0xc001 => {
                Some(to(&[(3, 2, 1), (10, 2, 3), (2, 1, 5), (5, 2, 6), (12, 1, 8)], 9))
            }
            _ => None,
        };
        jumps.extend(jump.map(|jump| (address, jump)));
        (at, last) = (at + length, word);
    }
    Ok(jumps)
}

/// Extends the sign of the low bits.
fn signed(value: u32, bits: u32) -> u64 {
    i64::from((value << (32 - bits)).cast_signed() >> (32 - bits)).cast_unsigned()
}

#[cfg(test)]
mod tests {
    use super::Jump::{Indirect, Return, To};
    use super::*;

    fn words(words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn x86_has_no_probe_in_an_operand_or_on_a_switch() {
        let code: [&[u8]; 8] = [
            &[0xb0, 0xc3],       // mov $0xc3,%al
            &[0xe8, 0, 1, 0, 0], // call
            &[0x74, 0xf7],       // je 0
            &[0x48, 0x01, 0xd0], // add %rdx,%rax
            &[0xff, 0xe0],       // jmp *%rax
            &[0x3e, 0xff, 0xe0], // notrack jmp *%rax
            &[0xff, 0x20],       // jmp *(%rax)
            &[0xf3, 0xc3],       // repz ret
        ];
        let found = find(Arch::X86_64, &code.concat(), 0);
        assert_eq!(found, Ok(vec![(7, To(0)), (17, Indirect), (19, Return)]));
        // A jump over one byte of data, which swallows what follows it.
        let skewed = find(Arch::X86_64, &[0xeb, 1, 0xb0, 0xb0, 0xc3], 0);
        assert_eq!(skewed, Err(Obstacle::Undecodable(3)));
        assert_eq!(find(Arch::X86_64, &[0x90, 0xe8], 0), Err(Obstacle::Undecodable(1)));
    }

    #[test]
    fn arm64_has_no_probe_on_a_constant_or_a_switch() {
        let code = words(&[
            0x5800_0120, // ldr x0, 36
            0x54ff_ffe1, // b.ne 0
            0xb400_0040, // cbz x0, 16
            0x3707_ffa0, // tbnz w0, #0, 0
            0x1400_0100, // b 1040
            0x8b20_8820, // add x0, x1, w0, sxtb #2
            0xd61f_0000, // br x0
            0xd61f_0200, // br x16
            0xd65f_03c0, // ret
            0xd65f_03c0,
            0xd65f_03c0,
        ]);
        let direct = [(4, To(0)), (8, To(16)), (12, To(0)), (16, To(1040))];
        let expected = [&direct[..], &[(28, Indirect), (32, Return)]].concat();
        assert_eq!(find(Arch::Aarch64, &code, 0), Ok(expected));
        let retaa = find(Arch::Aarch64, &words(&[0xd65f_0bff]), 8);
        assert_eq!(retaa, Err(Obstacle::Authenticated(8)));
    }

    #[test]
    fn riscv_jumps_are_of_both_lengths() {
        let code = words(&[
            0x0000_1317, // auipc t1, 1
            0xff03_0067, // jr -16(t1)
            0xff9f_f06f, // j 0
            0xfeb5_0ae3, // beq a0, a1, 0
            0xd57d_bfc5, // c.j 0; c.beqz a0, 0
            0x8082_8782, // c.jr a5; c.ret
            0x0000_80e7, // jalr ra
            0x0000_8067, // ret
        ]);
        let direct = [(4, To(0xff0)), (8, To(0)), (12, To(0)), (16, To(0)), (18, To(0))];
        let expected = [&direct[..], &[(20, Indirect), (22, Return), (28, Return)]].concat();
        assert_eq!(find(Arch::Riscv64, &code, 0), Ok(expected));
    }
}

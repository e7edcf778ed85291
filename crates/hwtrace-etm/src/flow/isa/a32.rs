//! Arm ARM F4.1, "A32 instruction set encoding".

use hwtrace_flow::{BranchKind, End};

use super::instruction::{Instruction, signed};

const ALWAYS: u32 = 0xe;
const SP: u32 = 13;
const LR: u32 = 14;
const PC: u32 = 15;
const EXCEPTION_RETURN: End = End::Far(BranchKind::InterruptReturn);

pub(super) fn classify(word: u32, address: u32) -> Instruction {
    let is = |mask: u32, bits: u32| word & mask == bits;
    let is_set = |bit: u32| word >> bit & 1 == 1;
    let target = address.wrapping_add(8).wrapping_add_signed(4 * signed(word, 24));
    let (condition, base, writes_pc) = (word >> 28, word >> 16 & 0xf, word >> 12 & 0xf == PC);
    let jump_or_return = |returns| if returns { End::Return } else { End::IndirectJump };
    if condition > ALWAYS {
        return match word >> 25 & 7 {
            5 => Instruction::always(End::CallExchange((target | word >> 23 & 2).into())),
            // RFE.
            4 if is(0x50_0000, 0x10_0000) => Instruction::always(EXCEPTION_RETURN),
            2 if is(!0xf, 0xf57f_f060) => Instruction::Barrier,
            _ => Instruction::Other,
        };
    }
    let end = match word >> 25 & 7 {
        // Multiplies, and loads and stores of halves and doubles.
        0 if is(0x90, 0x90) => return Instruction::Other,
        // Miscellaneous instructions, where tests that set no flags would be.
        0 if is(0x190_0000, 0x100_0000) => match word & 0x60_00f0 {
            0x20_0010 => jump_or_return(word & 0xf == LR),
            0x20_0020 => End::IndirectJump,
            0x20_0030 => End::IndirectCall,
            0x60_0060 => EXCEPTION_RETURN,
            _ => return Instruction::Other,
        },
        1 if is(0x0fff_fffe, 0x0320_f002) => return Instruction::Wait,
        // Data processing, but for tests, hints and wide moves.
        0 | 1 if writes_pc && !is(0x180_0000, 0x100_0000) => {
            if is_set(20) {
                EXCEPTION_RETURN
            } else {
                jump_or_return(is(0x0fff_ffff, 0x01a0_f00e))
            }
        }
        3 if word & 0xfff0_00f0 == 0xe7f0_00f0 => return Instruction::Undefined,
        // LDR of a word. With a register and bit 4 it is a media instruction.
        2 | 3 if writes_pc && is(0x50_0000, 0x10_0000) && !is(0x200_0010, 0x200_0010) => {
            jump_or_return(base == SP && is(0x380_0000, 0x80_0000))
        }
        // LDM. Old frames are left through the frame pointer, and load SP too.
        4 if is_set(20) && is_set(PC) => {
            if is_set(22) {
                EXCEPTION_RETURN
            } else {
                jump_or_return(base == SP || is_set(SP))
            }
        }
        5 if is_set(24) => End::Call(target.into()),
        5 => End::Jump(target.into()),
        // CP15ISB.
        7 if is(0x0fff_0fff, 0x0e07_0f95) => return Instruction::Barrier,
        _ => return Instruction::Other,
    };
    Instruction::Branch { end, is_conditional: condition != ALWAYS }
}

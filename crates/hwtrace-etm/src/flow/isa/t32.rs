//! Arm ARM F3.1, "T32 instruction set encoding", and the loops of Armv8.1-M.

use hwtrace_flow::{BranchKind, End};

use super::instruction::{Instruction, signed};

const EXCEPTION_RETURN: End = End::Far(BranchKind::InterruptReturn);

fn target(address: u32, offset: i32) -> u64 {
    address.wrapping_add(4).wrapping_add_signed(offset).into()
}

pub(super) fn classify_narrow(half: u16, address: u32) -> Instruction {
    let bits = u32::from(half);
    match half {
        // BX LR and MOV PC, LR; POP with PC.
        0x4770 | 0x4774 | 0x46f7 | 0xbd00..=0xbdff => Instruction::always(End::Return),
        0x4700..=0x477f => Instruction::always(End::IndirectJump),
        0x4780..=0x47ff => Instruction::always(End::IndirectCall),
        // ADD and MOV to PC.
        _ if half & 0xfd87 == 0x4487 => Instruction::always(End::IndirectJump),
        // CBZ and CBNZ.
        _ if half & 0xf500 == 0xb100 => {
            Instruction::conditional(target(address, (bits >> 3 & 0x40 | bits >> 2 & 0x3e) as i32))
        }
        0xbf20 | 0xbf30 => Instruction::Wait,
        0xbf00..=0xbfff if half & 0xf != 0 => Instruction::It(4 - half.trailing_zeros()),
        0xd000..=0xddff => Instruction::conditional(target(address, 2 * signed(bits, 8))),
        0xde00..=0xdeff => Instruction::Undefined,
        0xe000..=0xe7ff => Instruction::always(End::Jump(target(address, 2 * signed(bits, 11)))),
        _ => Instruction::Other,
    }
}

/// `word` has the first halfword on top.
pub(super) fn classify_wide(word: u32, address: u32) -> Instruction {
    let is = |mask: u32, bits: u32| word & mask == bits;
    let end = if is(0xf800_8000, 0xf000_8000) {
        return branch_or_control(word, address);
    } else if is(0xfff0_ffe0, 0xe8d0_f000) {
        // TBB and TBH.
        End::IndirectJump
    } else if is(0xffd0_0000, 0xe810_0000) || is(0xffd0_0000, 0xe990_0000) {
        // RFE.
        EXCEPTION_RETURN
    } else if is(0xffdf_8000, 0xe89d_8000) || is(0xffff_ff00, 0xf85d_fb00) {
        // POP with PC, as LDM and as LDR.
        End::Return
    } else if is(0xfe50_8000, 0xe810_8000) || is(0xff70_f000, 0xf850_f000) {
        // Any other LDM or LDR of PC.
        End::IndirectJump
    } else if is(0xffff_0fff, 0xee07_0f95) {
        return Instruction::Barrier;
    } else {
        return Instruction::Other;
    };
    Instruction::always(end)
}

fn branch_or_control(word: u32, address: u32) -> Instruction {
    let bit = |at: u32| word >> at & 1;
    let (sign, j1, j2, low) = (bit(26), bit(13), bit(11), word & 0x7ff);
    let high = sign << 23 | (j1 ^ sign ^ 1) << 22 | (j2 ^ sign ^ 1) << 21;
    let far = 2 * signed(high | word >> 5 & 0x1f_f800 | low, 24);
    match (bit(14), bit(12)) {
        (0, 1) => Instruction::always(End::Jump(target(address, far))),
        (1, 1) => Instruction::always(End::Call(target(address, far))),
        (1, 0) if bit(0) == 0 => Instruction::always(End::CallExchange(target(address & !3, far))),
        (1, _) => low_overhead_loop(word, address),
        _ if word >> 23 & 7 != 7 => {
            let near = sign << 19 | j2 << 18 | j1 << 17 | word >> 5 & 0x1_f800 | low;
            Instruction::conditional(target(address, 2 * signed(near, 20)))
        }
        _ => match word {
            0xf3af_8002 | 0xf3af_8003 => Instruction::Wait,
            0xf3bf_8f60..=0xf3bf_8f6f => Instruction::Barrier,
            // BXJ; SUBS PC, LR and ERET.
            0xf3c0_0000..0xf3d0_0000 => Instruction::always(End::IndirectJump),
            0xf3d0_0000..0xf3e0_0000 => Instruction::always(EXCEPTION_RETURN),
            _ if word & 0xfff0_f000 == 0xf7f0_a000 => Instruction::Undefined,
            _ => Instruction::Other,
        },
    }
}

fn low_overhead_loop(word: u32, address: u32) -> Instruction {
    let distance = (word << 1 & 0xffc | word >> 10 & 2) as i32;
    match word >> 16 {
        // DLS, DLSTP, VCTP and the hints of branches to come.
        _ if word & 0x2000 != 0 => Instruction::Other,
        // LE and LETP.
        0xf00f | 0xf01f | 0xf02f => Instruction::conditional(target(address, -distance)),
        // WLSTP and WLS.
        0xf000..=0xf04f => Instruction::conditional(target(address, distance)),
        _ => Instruction::Other,
    }
}

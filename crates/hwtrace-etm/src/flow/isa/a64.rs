//! Arm ARM C4.1, "Branches, Exception Generating and System instructions".

use hwtrace_flow::{BranchKind, End};

use super::instruction::{Instruction, signed};

pub(super) fn classify(word: u32, address: u64) -> Instruction {
    let is = |mask: u32, bits: u32| word & mask == bits;
    let target = |field, width| address.wrapping_add_signed(4 * i64::from(signed(field, width)));
    if !is(0x1c00_0000, 0x1400_0000) {
        return if word >> 16 == 0 { Instruction::Undefined } else { Instruction::Other };
    }
    match word >> 24 {
        0x14..=0x17 => Instruction::always(End::Jump(target(word, 26))),
        0x94..=0x97 => Instruction::always(End::Call(target(word, 26))),
        // B.cond and BC.cond; CBZ and CBNZ.
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Instruction::conditional(target(word >> 5, 19)),
        // TBZ and TBNZ.
        0x36 | 0x37 | 0xb6 | 0xb7 => Instruction::conditional(target(word >> 5, 14)),
        // CB<cc>, CBB<cc> and CBH<cc>.
        0x74 | 0x75 | 0xf4 | 0xf5 => Instruction::conditional(target(word >> 5, 9)),
        // RETAASPPC and RETABSPPC.
        0x55 if is(0xc0_001f, 0x1f) => Instruction::always(End::Return),
        // With and without authentication. TEXIT is 7.
        0xd6 | 0xd7 => match word >> 21 & 7 {
            0 => Instruction::always(End::IndirectJump),
            1 => Instruction::always(End::IndirectCall),
            2 => Instruction::always(End::Return),
            4 | 7 => Instruction::always(End::Far(BranchKind::InterruptReturn)),
            _ => Instruction::Other,
        },
        // ISB; TSTART.
        0xd5 if is(!0xf00, 0xd503_30df) || is(!0x1f, 0xd523_3060) => Instruction::Barrier,
        // WFE and WFI; WFET and WFIT.
        0xd5 if is(!0x20, 0xd503_205f) || is(!0x3f, 0xd503_1000) => Instruction::Wait,
        _ => Instruction::Other,
    }
}

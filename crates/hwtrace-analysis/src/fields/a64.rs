//! The effects of A64 instructions. The classes are those of the Arm ARM's index by encoding (C4.1).

use super::effect::{Access, Effect, Flow, Register, Source, Sum};

pub(super) const SP: Register = 31;
pub(super) const FP: Register = 29;
/// x0 to x18, and x30.
const CALLER_SAVED: u32 = 0x4007_ffff;
const NOP: u32 = 0xd503_201f;

#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn is(self, mask: u32, value: u32) -> bool {
        self.0 & mask == value
    }

    fn bit(self, at: u32) -> bool {
        self.0 >> at & 1 != 0
    }

    fn bits(self, low: u32, count: u32) -> u32 {
        self.0 >> low & ((1 << count) - 1)
    }

    fn signed(self, low: u32, count: u32) -> i64 {
        i64::from((self.0 << (32 - low - count)) as i32 >> (32 - count))
    }

    /// A register field in which 31 is the stack pointer.
    fn or_sp(self, low: u32) -> Register {
        self.bits(low, 5) as Register
    }

    /// A register field in which 31 is zero.
    fn register(self, low: u32) -> Option<Register> {
        Some(self.or_sp(low)).filter(|&it| it != SP)
    }

    fn sized(self, sum: Sum) -> Source {
        if self.bit(31) { Source::Sum(sum) } else { Source::Narrow(sum) }
    }
}

pub(super) fn decode(word: u32, address: u64) -> Effect {
    let (word, mut effect) = (Word(word), Effect::default());
    match word.bits(25, 4) {
        0b1000 | 0b1001 => set(&mut effect, immediate(word, address)),
        0b0101 | 0b1101 => set(&mut effect, registers(word)),
        0b1010 | 0b1011 => branch(word, address, &mut effect),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => load_or_store(word, &mut effect),
        0b0111 | 0b1111 if !moves_to_general(word) => {}
        // UDF
        _ if word.bits(16, 16) == 0 => effect.flow = Flow::Exit,
        // ADDVL and ADDPL
        _ if word.is(0xffa0_f000, 0x0420_5000) => effect.clobber(word.or_sp(0)),
        _ => set(&mut effect, (word.register(0), None)),
    }
    effect
}

/// A destination, and its value if that is of a kind that is followed.
type Assignment = (Option<Register>, Option<Source>);

fn set(effect: &mut Effect, assignment: Assignment) {
    match assignment {
        (Some(register), Some(source)) => effect.write(register, source),
        (Some(register), None) => effect.clobber(register),
        (None, _) => {}
    }
}

/// Conversions to integers, FMOV, UMOV and SMOV.
fn moves_to_general(word: Word) -> bool {
    let is_conversion = word.is(0x5f20_fc00, 0x1e20_0000) || word.is(0x5f20_0000, 0x1e00_0000);
    is_conversion && !matches!(word.bits(16, 3), 2 | 3 | 7) || word.is(0xbfe0_ec00, 0x0e00_2c00)
}

fn immediate(word: Word, address: u64) -> Assignment {
    let (opc, width) = (word.bits(29, 2), if word.bit(31) { 64 } else { 32 });
    let (immr, imms) = (word.bits(16, 6), word.bits(10, 6));
    let or_sp_unless = |sets_flags| if sets_flags { word.register(0) } else { Some(word.or_sp(0)) };
    match word.bits(23, 3) {
        // ADR and ADRP
        0b000 | 0b001 => {
            let (offset, shift) = (word.signed(5, 19) << 2 | i64::from(opc), 12 * word.bits(31, 1));
            let value = (address >> shift).wrapping_add_signed(offset) << shift;
            (word.register(0), Some(Source::Sum(Sum::constant(value as i64))))
        }
        // ADD and SUB
        0b010 => {
            let amount = i64::from(word.bits(10, 12)) << (12 * word.bits(22, 1));
            let sum = Sum::offset(word.or_sp(5), if word.bit(30) { -amount } else { amount });
            (or_sp_unless(word.bit(29)), Some(word.sized(sum)))
        }
        // With tags, minimum and maximum
        0b011 => (or_sp_unless(word.bit(22)), None),
        // AND and ANDS, if the mask is one run of ones that does not wrap around
        0b100 => {
            let is_one_run = if word.bit(31) { word.bit(22) } else { imms < 32 };
            let zeros = if is_one_run && immr > imms && immr < width { width - immr } else { 0 };
            let masked = word.register(5).filter(|_| opc == 0 || opc == 3);
            (or_sp_unless(opc == 3), masked.map(|it| Source::Masked(it, zeros)))
        }
        // MOVN and MOVZ
        0b101 => {
            let value = i64::from(word.bits(5, 16)) << (16 * word.bits(21, 2));
            let value = [Some(!value), None, Some(value), None][opc as usize];
            (word.register(0), value.map(|it| Source::Sum(Sum::constant(it))))
        }
        // LSL, SBFIZ, UBFIZ and SXTW
        0b110 if opc != 1 && immr < width && (imms < immr || (immr, imms) == (0, 31)) => {
            let scale = 1 << ((width - immr) % width);
            (word.register(0), word.register(5).map(|it| Source::Narrow(Sum::scaled(it, scale))))
        }
        _ => (word.register(0), None),
    }
}

fn registers(word: Word) -> Assignment {
    let (rn, rm, sign) =
        (word.register(5), word.register(16), if word.bit(30) { -1i64 } else { 1 });
    let sum = |base, shift: u32| {
        word.sized(Sum { base, index: rm.map(|it| (it, sign << shift)), constant: 0 })
    };
    if word.is(0x7fe0_ffe0, 0x2a00_03e0) {
        // MOV
        (word.register(0), Some(word.sized(Sum { base: rm, ..Sum::default() })))
    } else if word.is(0x1fe0_0000, 0x0b00_0000) {
        // ADD and SUB, with LSL
        (word.register(0), Some(sum(rn, word.bits(10, 6))))
    } else if word.is(0x1f20_0000, 0x0b20_0000) {
        // ADD and SUB, with an extension
        let destination = if word.bit(29) { word.register(0) } else { Some(word.or_sp(0)) };
        (destination, Some(sum(Some(word.or_sp(5)), word.bits(10, 3))))
    } else if word.is(0x7fe0_8000, 0x1b00_0000) || word.is(0xff60_8000, 0x9b20_0000) {
        // MADD, SMADDL and UMADDL
        (word.register(0), rn.zip(rm).map(|(n, m)| Source::MultiplyAdd(n, m, word.register(10))))
    } else if word.is(0xffe0_0c00, 0x9a80_0000) {
        // CSEL
        (word.register(0), rn.zip(rm).map(|(n, m)| Source::Either(n, m)))
    } else if word.is(0x1fe0_0000, 0x1a40_0000) {
        // CCMP and CCMN
        (None, None)
    } else {
        (word.register(0), None)
    }
}

fn branch(word: Word, address: u64, effect: &mut Effect) {
    let target = |low, count| address.wrapping_add_signed(4 * word.signed(low, count));
    if word.is(0xfc00_0000, 0x1400_0000) {
        effect.flow = Flow::Jump(target(0, 26));
    } else if word.is(0xff00_0000, 0x5400_0000) || word.is(0x7e00_0000, 0x3400_0000) {
        effect.flow = Flow::Conditional(target(5, 19));
    } else if word.is(0x7e00_0000, 0x3600_0000) {
        effect.flow = Flow::Conditional(target(5, 14));
    } else if word.is(0x7e00_0000, 0x7400_0000) {
        effect.flow = Flow::Conditional(target(5, 9));
    } else if word.is(0xfee0_0000, 0xd600_0000) {
        effect.flow = Flow::Indirect;
    } else if word.is(0xfec0_0000, 0xd640_0000) || word.is(0xffe0_0000, 0xd420_0000) {
        // RET and BRK
        effect.flow = Flow::Exit;
    } else if word.0 == NOP {
        effect.flow = Flow::Padding;
    } else if word.is(0xffe0_0000, 0xd500_0000) {
        // Hints, barriers and MSR. Those that sign a pointer change no address.
    } else if word.is(0xffe0_0000, 0xd520_0000) {
        set(effect, (word.register(0), None));
    } else {
        // Calls of all kinds
        effect.clobbers = CALLER_SAVED;
    }
}

fn load_or_store(word: Word, effect: &mut Effect) {
    let (rn, size, is_vector) = (word.or_sp(5), word.bits(30, 2), word.bit(26));
    let opc = word.bits(22, 2);
    let scale = if is_vector && opc >= 2 { 4 } else { size };
    let mut single = |address: Sum, is_load: bool| {
        effect.access = Some(Access { address, width: 1 << scale });
        let source = (size == 3).then_some(Source::Load(0));
        set(effect, (word.register(0).filter(|_| is_load && !is_vector), source));
    };
    // The rest of those with an opc of 2 are prefetches.
    let is_load = opc != 0 && (size, opc) != (3, 2);
    if word.is(0x3b00_0000, 0x3900_0000) {
        single(Sum::offset(rn, i64::from(word.bits(10, 12)) << scale), is_load);
    } else if word.is(0x3b20_0000, 0x3800_0000) || word.is(0x3f20_0c00, 0x1900_0000) {
        let (offset, mode) = (word.signed(12, 9), word.bits(10, 2));
        single(Sum::offset(rn, if mode == 1 { 0 } else { offset }), is_load);
        if mode % 2 == 1 {
            effect.write(rn, Source::Sum(Sum::offset(rn, offset)));
        }
    } else if word.is(0x3b20_0c00, 0x3820_0800) {
        let index = word.register(16).map(|it| (it, 1 << (scale * word.bits(12, 1))));
        single(Sum { base: Some(rn), index, constant: 0 }, is_load);
    } else if word.is(0x3f20_0c00, 0x3820_0000) && word.bits(12, 4) <= 8
        || word.is(0x3fff_fc00, 0x38bf_c000)
    {
        // Atomics and LDAPR
        single(Sum::offset(rn, 0), true);
    } else if word.is(0x3fa0_0000, 0x0880_0000) || word.is(0x3fe0_0000, 0x0840_0000) {
        // LDAR, STLR and LDXR
        single(Sum::offset(rn, 0), word.bit(22));
    } else if word.is(0x3f00_0000, 0x0800_0000) {
        // STXR, CAS and their pairs
        single(Sum::offset(rn, 0), false);
        let is_casp = word.is(0x80a0_0000, 0x0020_0000);
        let is_ldxp = word.is(0x80e0_0000, 0x8060_0000);
        if let Some(status) = word.register(16) {
            effect.clobber(status);
            if is_casp && status + 1 != SP {
                effect.clobber(status + 1);
            }
        }
        if is_ldxp {
            set(effect, (word.register(0), None));
            set(effect, (word.register(10), None));
        }
    } else if word.is(0x3a00_0000, 0x2800_0000) && (is_vector || size != 1 || word.bit(22)) {
        pair(word, effect);
    } else if word.is(0xbe00_0000, 0x0c00_0000) {
        // LD1 and its kin
        let width = if word.bit(24) { 1 << word.bits(14, 2) } else { 8 << word.bits(30, 1) };
        effect.access = Some(Access { address: Sum::offset(rn, 0), width });
        set(effect, (word.bit(23).then_some(rn), None));
    } else if word.is(0x3b00_0000, 0x1800_0000) {
        // Literals
        set(effect, (word.register(0).filter(|_| !is_vector), None));
    } else {
        effect.clobbers = !(1 << SP | 1 << FP) | 1 << rn;
    }
}

fn pair(word: Word, effect: &mut Effect) {
    let (rn, opc, is_vector, mode) =
        (word.or_sp(5), word.bits(30, 2), word.bit(26), word.bits(23, 2));
    let scale = 2 + if is_vector { opc } else { opc / 2 };
    let offset = word.signed(15, 7) << scale;
    let address = Sum::offset(rn, if mode == 1 { 0 } else { offset });
    effect.access = Some(Access { address, width: 1 << scale });
    if word.bit(22) && !is_vector {
        for (low, distance) in [(0, 0), (10, 8)] {
            set(effect, (word.register(low), (scale == 3).then_some(Source::Load(distance))));
        }
    }
    if mode % 2 == 1 {
        effect.write(rn, Source::Sum(Sum::offset(rn, offset)));
    }
}

#[cfg(test)]
mod tests {
    use super::{Flow, SP, Source, Sum, decode};

    #[test]
    fn loads_and_stores_have_their_addresses() {
        let indexed = |scale| Sum { base: Some(1), index: Some((2, scale)), constant: 0 };
        for (word, address, width, written) in [
            (0xf940_0c20, Sum::offset(1, 24), 8, 0b1), // ldr x0, [x1, #24]
            (0x3dc0_0820, Sum::offset(1, 32), 16, 0),  // ldr q0, [x1, #32]
            (0xb85f_c020, Sum::offset(1, -4), 4, 0b1), // ldur w0, [x1, #-4]
            (0xf841_0420, Sum::offset(1, 0), 8, 0b11), // ldr x0, [x1], #16
            (0x7800_6c20, Sum::offset(1, 6), 2, 0b10), // strh w0, [x1, #6]!
            (0xb862_d820, indexed(4), 4, 0b1),         // ldr w0, [x1, w2, sxtw #2]
            (0xf822_6820, indexed(1), 8, 0),           // str x0, [x1, x2]
            (0xa941_0c22, Sum::offset(1, 16), 8, 0b1100), // ldp x2, x3, [x1, #16]
            (0xa9be_7bfd, Sum::offset(SP, -32), 8, 1 << SP), // stp x29, x30, [sp, #-32]!
            (0xf8e2_0020, Sum::offset(1, 0), 8, 0b1),  // ldaddal x2, x0, [x1]
            (0xc8df_fc20, Sum::offset(1, 0), 8, 0b1),  // ldar x0, [x1]
            (0x8803_fc20, Sum::offset(1, 0), 4, 0b1000), // stlxr w3, w0, [x1]
            (0xc8e2_fc20, Sum::offset(1, 0), 8, 0b100), // casal x2, x0, [x1]
            (0xf980_0420, Sum::offset(1, 8), 8, 0),    // prfm pldl1keep, [x1, #8]
        ] {
            let effect = decode(word, 0);
            let access = effect.access.unwrap();
            let writes =
                effect.writes.iter().flatten().fold(effect.clobbers, |all, it| all | 1 << it.0);
            assert_eq!(
                (access.address, access.width, writes),
                (address, width, written),
                "{word:#x}"
            );
        }
    }

    #[test]
    fn arithmetic_is_followed() {
        let shifted = |scale| Sum { base: Some(1), index: Some((2, scale)), constant: 0 };
        for (word, source) in [
            (0xd100_4020, Source::Sum(Sum::offset(1, -16))), // sub x0, x1, #16
            (0xaa01_03e0, Source::Sum(Sum::offset(1, 0))),   // mov x0, x1
            (0x8b02_1420, Source::Sum(shifted(32))),         // add x0, x1, x2, lsl #5
            (0xcb22_c820, Source::Sum(shifted(-4))),         // sub x0, x1, w2, sxtw #2
            (0xd37d_f020, Source::Narrow(Sum::scaled(1, 8))), // lsl x0, x1, #3
            (0x937c_7c20, Source::Narrow(Sum::scaled(1, 16))), // sbfiz x0, x1, #4, #32
            (0x927a_e420, Source::Masked(1, 6)),             // and x0, x1, #~63
            (0x9b22_0c20, Source::MultiplyAdd(1, 2, Some(3))), // smaddl x0, w1, w2, x3
            (0xb000_0000, Source::Sum(Sum::constant(0x5000))), // adrp x0, 0x5000
        ] {
            assert_eq!(decode(word, 0x4010).writes[0], Some((0, source)), "{word:#x}");
        }
        assert_eq!(decode(0x9e66_0003, 0).clobbers, 1 << 3); // fmov x3, d0
        assert_eq!(decode(0xb4ff_ffe0, 8).flow, Flow::Conditional(4)); // cbz x0, .-4
    }
}

//! The lengths and operands of x86-64 instructions (Intel SDM, volume 2, chapter 2 and appendix A).
//!
//! iced-x86 allocates, and cannot serve crates with and without `std` in one build.

const MAX_LENGTH: usize = 15;

/// Registers as instructions number them.
pub(super) const RSP: u8 = 4;
pub(super) const RBP: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Opcode {
    OneByte(u8),
    /// After `0f`.
    TwoByte(u8),
    /// A longer one, or one with a VEX or EVEX prefix. None of them jumps or makes a frame.
    Other,
}

/// What the r/m field of the ModR/M byte names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operand {
    Register(u8),
    /// Memory at a register plus a displacement.
    Based(u8, i32),
    RipRelative,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Instruction {
    pub(super) length: usize,
    pub(super) opcode: Opcode,
    /// Whether it has REX.W.
    pub(super) is_wide: bool,
    /// The register in the ModR/M byte or else in the opcode. Its low bits may extend the opcode.
    pub(super) reg: u8,
    pub(super) rm: Operand,
    /// It is 0 unless it has 1, 2 or 4 bytes.
    pub(super) immediate: i32,
}

pub(super) fn decode(code: &[u8]) -> Option<Instruction> {
    let code = &code[..code.len().min(MAX_LENGTH)];
    let (mut rest, mut rex) = (code, 0);
    let (mut has_short_operand, mut has_short_address) = (false, false);
    loop {
        match *rest.first()? {
            byte @ 0x40..=0x4f => rex = byte,
            0x66 => (rex, has_short_operand) = (0, true),
            0x67 => (rex, has_short_address) = (0, true),
            0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0xf0 | 0xf2 | 0xf3 => rex = 0,
            _ => break,
        }
        rest = &rest[1..];
    }
    let is_wide = rex & 8 != 0;
    let full = if has_short_operand && !is_wide { 2 } else { 4 };

    let (opcode, (has_modrm, mut size), mut rest) = match *rest {
        [0x0f, 0x38, _, ref rest @ ..] => (Opcode::Other, (true, 0), rest),
        [0x0f, 0x3a, _, ref rest @ ..] => (Opcode::Other, (true, 1), rest),
        [0x0f, op, ref rest @ ..] => (Opcode::TwoByte(op), two_byte(op)?, rest),
        [0xc5, _, op, ref rest @ ..] => (Opcode::Other, vector(1, op)?, rest),
        [0xc4, map, _, op, ref rest @ ..] => (Opcode::Other, vector(map & 31, op)?, rest),
        [0x62, map, _, _, op, ref rest @ ..] => (Opcode::Other, vector(map & 7, op)?, rest),
        [op @ 0xa0..=0xa3, ref rest @ ..] => {
            (Opcode::OneByte(op), (false, if has_short_address { 4 } else { 8 }), rest)
        }
        [op @ 0xb8..=0xbf, ref rest @ ..] if is_wide => (Opcode::OneByte(op), (false, 8), rest),
        [op, ref rest @ ..] => (Opcode::OneByte(op), one_byte(op, full)?, rest),
        [] => return None,
    };
    let (reg, rm) = match opcode {
        _ if has_modrm => modrm(&mut rest, rex)?,
        Opcode::OneByte(op) => (op & 7 | (rex & 1) << 3, Operand::Other),
        _ => (0, Operand::Other),
    };
    match opcode {
        // Of their groups, only `test` has an immediate.
        Opcode::OneByte(0xf6) if reg & 7 < 2 => size = 1,
        Opcode::OneByte(0xf7) if reg & 7 < 2 => size = full,
        // AMD's XOP prefix.
        Opcode::OneByte(0x8f) if reg & 7 != 0 => return None,
        _ => {}
    }
    let immediate = signed(&mut rest, size)?;
    Some(Instruction { length: code.len() - rest.len(), opcode, is_wide, reg, rm, immediate })
}

/// Whether there is a ModR/M byte, and the size of the immediate.
type Form = (bool, usize);

/// `full` is the size of an immediate that is as large as the operand, up to 32 bits.
fn one_byte(op: u8, full: usize) -> Option<Form> {
    Some(match op {
        0x00..=0x3f => match op & 7 {
            0..=3 => (true, 0),
            4 => (false, 1),
            5 => (false, full),
            _ => return None,
        },
        0x60..=0x62 | 0x82 | 0x9a | 0xc4 | 0xc5 | 0xce | 0xd4..=0xd6 | 0xea => return None,
        0x63 | 0x84..=0x8f | 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff => (true, 0),
        0x6b | 0x80 | 0x83 | 0xc0 | 0xc1 | 0xc6 => (true, 1),
        0x69 | 0x81 | 0xc7 => (true, full),
        0x6a | 0x70..=0x7f | 0xa8 | 0xb0..=0xb7 | 0xcd | 0xe0..=0xe7 | 0xeb => (false, 1),
        0x68 | 0xa9 | 0xb8..=0xbf => (false, full),
        0xc2 | 0xca => (false, 2),
        0xc8 => (false, 3),
        0xe8 | 0xe9 => (false, 4),
        _ => (false, 0),
    })
}

fn two_byte(op: u8) -> Option<Form> {
    Some(match op {
        // Moves of control registers, and AMD's `extrq` and `insertq`, break the patterns.
        0x20..=0x27 | 0x38 | 0x3a | 0x78 => return None,
        0x05..=0x09 | 0x0b | 0x0e | 0x30..=0x37 | 0x77 | 0xa0..=0xa2 | 0xa8..=0xaa => (false, 0),
        0xc8..=0xcf => (false, 0),
        0x80..=0x8f => (false, 4),
        0x0f | 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6 => (true, 1),
        _ => (true, 0),
    })
}

fn vector(map: u8, op: u8) -> Option<Form> {
    Some(match (map, op) {
        (1, 0x77) => (false, 0),
        (1, 0x70..=0x73 | 0xc2 | 0xc4..=0xc6) | (3, _) => (true, 1),
        (1 | 2 | 5 | 6, _) => (true, 0),
        _ => return None,
    })
}

/// Takes the ModR/M byte, and the SIB byte and the displacement that it calls for.
fn modrm(rest: &mut &[u8], rex: u8) -> Option<(u8, Operand)> {
    let byte = *rest.split_off_first()?;
    let (mode, reg, mut base) = (byte >> 6, byte >> 3 & 7 | (rex & 4) << 1, byte & 7);
    let extended = |register: u8| register | (rex & 1) << 3;
    if mode == 3 {
        return Some((reg, Operand::Register(extended(base))));
    }
    let (has_sib, mut has_index) = (base == RSP, false);
    if has_sib {
        let sib = *rest.split_off_first()?;
        (base, has_index) = (sib & 7, sib >> 3 & 7 != RSP || rex & 2 != 0);
    }
    let has_base = mode != 0 || base != RBP;
    let displacement = signed(rest, if mode == 2 || !has_base { 4 } else { mode.into() })?;
    let operand = match (has_base, has_sib) {
        (true, _) if !has_index => Operand::Based(extended(base), displacement),
        (false, false) => Operand::RipRelative,
        _ => Operand::Other,
    };
    Some((reg, operand))
}

fn signed(rest: &mut &[u8], size: usize) -> Option<i32> {
    Some(match *rest.split_off(..size)? {
        [a] => (a as i8).into(),
        [a, b] => i16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]),
        _ => 0,
    })
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions, Register};

    use super::*;

    #[test]
    fn agrees_with_iced() {
        let prefixes: [&[u8]; 18] = [
            b"",
            b"\x66",
            b"\x67",
            b"\x48",
            b"\x43",
            b"\x66\x48",
            b"\x48\x66",
            b"\x0f",
            b"\x66\x0f",
            b"\xf3\x0f",
            b"\x66\x0f\x38",
            b"\x66\x0f\x3a",
            b"\xc5\xf8",
            b"\xc4\xe2\x79",
            b"\xc4\xe3\x79",
            b"\x62\xf1\x7d\x48",
            b"\x62\xf3\x7d\x48",
            b"\x62\xf5\x7c\x48",
        ];
        let tails = [0x00, 0x04, 0x05, 0x14, 0x44, 0x45, 0x8c, 0xc0, 0xe5, 0xf8].map(|modrm| {
            [0x24, 0x25, 0x8d].map(|sib| [modrm, sib, 0xf0, 2, 3, 4, 5, 6, 7, 8, 9, 10])
        });
        let (mut valid, mut decoded) = (0, 0);
        for (prefix, op) in prefixes.into_iter().flat_map(|it| (0..=255).map(move |op| (it, op))) {
            for tail in tails.as_flattened() {
                let code = [prefix, &[op], tail].concat();
                let theirs = Decoder::new(64, &code, DecoderOptions::NONE).decode();
                if theirs.is_invalid() {
                    continue;
                }
                valid += 1;
                let Some(ours) = decode(&code) else { continue };
                decoded += 1;
                assert_eq!(ours.length, theirs.len(), "{code:02x?}");
                if let (Opcode::OneByte(0x8d), Operand::Based(base, offset)) =
                    (ours.opcode, ours.rm)
                {
                    let found = (base.into(), Register::None, offset as u32);
                    let base = theirs.memory_base();
                    let first = if prefix == b"\x67" { Register::EAX } else { Register::RAX };
                    let number = base as usize - first as usize;
                    assert_eq!(
                        found,
                        (number, theirs.memory_index(), theirs.memory_displacement32())
                    );
                }
            }
        }
        assert!(decoded * 100 > valid * 99, "{decoded} of {valid}");
    }
}

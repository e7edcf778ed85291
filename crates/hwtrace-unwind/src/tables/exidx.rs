//! 32-bit Arm's `.ARM.exidx` and `.ARM.extab`, which describe a function only at its calls.
//!
//! See the Exception Handling ABI for the Arm Architecture (EHABI), "Frame unwinding instructions".

use super::exidx_index::prel31;
use crate::{
    End, Module,
    abi::{Abi, Column},
    code::{
        Machine,
        arm::{LR, PC, SP},
    },
    rule::{Kind, Rule, Value},
};

const EXIDX_CANTUNWIND: u32 = 1;
/// Marks a word that holds instructions, rather than an offset.
const COMPACT: u32 = 1 << 31;
const FINISH: u8 = 0xb0;

pub(crate) fn rule(module: &Module<'_>, address: u64, abi: &Abi) -> Result<Rule, End> {
    let index = module.arm_exidx.as_ref().ok_or(End::NoTables)?;
    let (place, word) = index.entry(address).ok_or(End::NoTables)?;
    if word == EXIDX_CANTUNWIND {
        return Err(End::NoTables);
    }
    let mut machine = Machine::new(abi);
    run(instructions(module, place, word).ok_or(End::BadTables)?, &mut machine)?;
    // Only a signal frame restores the pc apart from lr.
    let rule = match machine.get(PC) {
        Value::Sum(PC, 0) => machine.whole_rule(Kind::Call, LR),
        _ => machine.whole_rule(Kind::Signal, PC),
    };
    rule.ok_or(End::BadTables)
}

fn instructions<'m>(
    module: &'m Module<'_>,
    place: u64,
    word: u32,
) -> Option<impl Iterator<Item = u8> + 'm> {
    let order = module.order;
    let split = |bytes: &'m [u8]| Some((order.read_u32(bytes)?, &bytes[4..]));
    let (first, rest) = match word & COMPACT {
        0 => split(module.bytes_at(prel31(place, word))?)?,
        _ => (word, &[][..]),
    };
    let ((first, rest), header_bytes, more_words) = match first.to_be_bytes() {
        [0x80, ..] => ((first, rest), 1, 0),
        [0x81 | 0x82, count, ..] => ((first, rest), 2, count),
        [0x83..=0xff, ..] => return None,
        // GCC's and LLVM's personality routines are followed by a count and the instructions.
        _ => split(rest).map(|next| (next, 1, next.0.to_be_bytes()[0]))?,
    };
    let more =
        rest.get(..4 * usize::from(more_words))?.chunks(4).filter_map(move |it| order.read_u32(it));
    Some([first].into_iter().chain(more).flat_map(u32::to_be_bytes).skip(header_bytes))
}

fn run(mut bytes: impl Iterator<Item = u8>, machine: &mut Machine<'_>) -> Result<(), End> {
    while let Some(op) = bytes.next().filter(|&op| op != FINISH) {
        let mut operand = || bytes.next().ok_or(End::BadTables);
        let doubles = |last: u8| 8 * (i32::from(last) + 1);
        match op {
            0x00..=0x3f => machine.add(SP, SP, 4 * i32::from(op) + 4),
            0x40..=0x7f => machine.add(SP, SP, -4 * i32::from(op & 0x3f) - 4),
            0x80..=0x8f => match u16::from_be_bytes([op & 0xf, operand()?]) {
                0 => return Err(End::NoTables),
                registers => machine.pop(registers << 4),
            },
            0x90..=0x9c | 0x9e => machine.add(SP, op as Column & 0xf, 0),
            0xa0..=0xaf => machine.pop(((2 << (op & 7)) - 1) << 4 | u16::from(op >> 3 & 1) << LR),
            0xb1 => match operand()? {
                registers @ 1..=0xf => machine.pop(registers.into()),
                _ => return Err(End::BadTables),
            },
            0xb2 => machine.add(SP, SP, 0x204 + 4 * uleb128(operand)?),
            // Floating-point and Wireless MMX registers, of which only the size matters.
            0xb3 => machine.add(SP, SP, doubles(operand()? & 0xf) + 4),
            0xb8..=0xbf => machine.add(SP, SP, doubles(op & 7) + 4),
            0xc0..=0xc5 | 0xd0..=0xd7 => machine.add(SP, SP, doubles(op & 7)),
            0xc6 | 0xc8 | 0xc9 => machine.add(SP, SP, doubles(operand()? & 0xf)),
            0xc7 => machine.add(SP, SP, 4 * (operand()? & 0xf).count_ones() as i32),
            _ => return Err(End::BadTables),
        }
    }
    Ok(())
}

/// At most 28 bits, so that four times as much fits.
fn uleb128(mut next: impl FnMut() -> Result<u8, End>) -> Result<i32, End> {
    let mut value = 0;
    for shift in [0, 7, 14, 21] {
        let byte = next()?;
        value |= i32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(End::BadTables)
}

//! The Thumb instructions that make and undo frames.

use super::{
    arm::{Access, LR, PC, SP, copy, jump_through, multiple, vectors, write},
    fields::{bits, halfword, signed},
    machine::Machine,
    search::Flow,
};
use crate::{abi::Column, rule::Value};

pub(super) fn run(code: &[u8], machine: &mut Machine<'_>) -> Option<(u64, Flow)> {
    match halfword(code)? {
        first @ 0xe800.. => Some((4, wide(first << 16 | halfword(&code[2..])?, machine))),
        only => match narrow(only, machine) {
            // Constants follow a call that never returns. Compilers seldom write `movs rd, rm`,
            // which is how the upper half of a small one would read.
            Flow::Next | Flow::Jump(_) | Flow::Branch(_) if halfword(&code[2..])? < 0x40 => None,
            flow => Some((2, flow)),
        },
    }
}

fn narrow(op: u32, machine: &mut Machine<'_>) -> Flow {
    let [rd, rn, upper] = [0, 3, 8].map(|low| bits(op, low, 3) as Column);
    let (any_rd, any_rm) = (rd | (bits(op, 7, 1) << 3) as Column, bits(op, 3, 4) as Column);
    let (byte, list) = (bits(op, 0, 8) as i32, bits(op, 0, 8) as u16);
    match op >> 8 {
        0x1c | 0x1d => machine.add(rd, rn, bits(op, 6, 3) as i32),
        0x1e | 0x1f => machine.add(rd, rn, -(bits(op, 6, 3) as i32)),
        0x30..=0x37 => machine.add(upper, upper, byte),
        0x38..=0x3f => machine.add(upper, upper, -byte),
        0x44 => return write(machine, any_rd, Value::Unknown),
        0x46 => return copy(machine, any_rd, any_rm),
        0x47 if byte < 0x80 => return jump_through(any_rm),
        0x47 => return Flow::Call,
        0x90..=0x9f => machine.transfer(op >= 0x9800, upper, machine.get(SP).plus(4 * byte)),
        0xa8..=0xaf => machine.add(upper, SP, 4 * byte),
        0xb0 if byte < 0x80 => machine.add(SP, SP, 4 * byte),
        0xb0 => machine.add(SP, SP, -4 * (byte - 0x80)),
        // cbz and cbnz
        0xb1 | 0xb3 | 0xb9 | 0xbb => {
            return Flow::Branch(4 + (bits(op, 9, 1) << 6 | bits(op, 3, 5) << 1) as i32);
        }
        0xb4 => machine.push(list),
        0xb5 => machine.push(list | 1 << LR),
        0xbc => machine.pop(list),
        0xbd => {
            machine.pop(list | 1 << PC);
            return Flow::Return(PC);
        }
        // bkpt and udf
        0xbe | 0xde => return Flow::Lost,
        0xd0..=0xdd => return Flow::Branch(4 + 2 * signed(op, 8)),
        0xe0..=0xe7 => return Flow::Jump(4 + 2 * signed(op, 11)),
        _ => {}
    }
    Flow::Next
}

fn wide(op: u32, machine: &mut Machine<'_>) -> Flow {
    let [rd, rt, rn] = [8, 12, 16].map(|low| bits(op, low, 4) as Column);
    let is_load = bits(op, 20, 1) == 1;
    match op >> 20 {
        0xe88..=0xe8b | 0xe90..=0xe93 => multiple(op, machine),
        // tbb and tbh
        0xe8d if op & 0xffe0 == 0xf000 => Flow::Lost,
        // ldrd and strd
        0xe86 | 0xe87 | 0xe8e | 0xe8f | 0xe94..=0xe97 | 0xe9c..=0xe9f => {
            Access::new(op, 4 * bits(op, 0, 8), bits(op, 21, 1) == 1).run(machine, rn, &[rt, rd])
        }
        // Arithmetic on registers
        0xea0..=0xebf if rd == SP => write(machine, SP, Value::Unknown),
        0xf00..=0xf7f if bits(op, 15, 1) == 1 => branch(op),
        0xf00..=0xf7f if rd != PC => write(machine, rd, with_immediate(op, machine.get(rn))),
        0xf8c | 0xf8d => {
            let offset = bits(op, 0, 12) as i32;
            Access { is_load, offset, adds_first: true, writes_back: false }.run(machine, rn, &[rt])
        }
        0xf84 | 0xf85 if bits(op, 11, 1) == 1 => {
            let [writes_back, adds, adds_first] = [8, 9, 10].map(|bit| bits(op, bit, 1) == 1);
            let offset = bits(op, 0, 8) as i32 * if adds { 1 } else { -1 };
            Access { is_load, offset, adds_first, writes_back }.run(machine, rn, &[rt])
        }
        0xf85 => write(machine, rt, Value::Unknown),
        0xec0..=0xedf => vectors(op, machine),
        _ => Flow::Next,
    }
}

/// The result of arithmetic with an immediate, if that is an addition or a subtraction.
fn with_immediate(op: u32, operand: Value) -> Value {
    let plain = bits(op, 26, 1) << 11 | bits(op, 12, 3) << 8 | bits(op, 0, 8);
    let rotated = match plain >> 8 {
        0 => Some(plain),
        // A byte that is repeated is no frame's size.
        1..=3 => None,
        _ => Some((0x80 | plain & 0x7f).rotate_right(plain >> 7)),
    };
    let amount = match bits(op, 20, 6) {
        0x10 | 0x11 => rotated,
        0x1a | 0x1b => rotated.map(u32::wrapping_neg),
        0x20 => Some(plain),
        0x2a => Some(plain.wrapping_neg()),
        _ => None,
    };
    amount.map_or(Value::Unknown, |amount| operand.plus(amount as i32))
}

fn branch(op: u32) -> Flow {
    let [sign, j1, j2] = [26, 13, 11].map(|bit| bits(op, bit, 1));
    let low = bits(op, 0, 11) << 1;
    match (bits(op, 14, 1), bits(op, 12, 1)) {
        (1, _) => Flow::Call,
        (_, 1) => {
            let high = sign << 2 | (j1 ^ sign ^ 1) << 1 | (j2 ^ sign ^ 1);
            Flow::Jump(4 + signed(high << 22 | bits(op, 16, 10) << 12 | low, 25))
        }
        // udf, and then hints and barriers
        _ if op >> 20 == 0xf7f => Flow::Lost,
        _ if bits(op, 23, 3) == 7 => Flow::Next,
        _ => Flow::Branch(
            4 + signed(sign << 20 | j2 << 19 | j1 << 18 | bits(op, 16, 6) << 12 | low, 21),
        ),
    }
}

//! The A64 instructions that make and undo frames.

use super::{
    fields::{bits, signed, word},
    machine::Machine,
    search::Flow,
};
use crate::{
    Module,
    abi::{Abi, CFA, Column},
    rule::{Rule, Value},
};

const FP: Column = 29;
const LR: Column = 30;
/// As a register to load or store, this number means zero instead.
const SP: Column = 31;
/// How far a compiler may spread a prologue or an epilogue among other instructions.
const MAX_STRAIGHT_RUN: u64 = 64;

pub(super) fn run(code: &[u8], machine: &mut Machine<'_>) -> Option<(u64, Flow)> {
    let op = word(code)?;
    let flow = flow(op).unwrap_or_else(|| {
        arithmetic(op, machine);
        transfer(op, machine);
        Flow::Next
    });
    Some((4, flow))
}

/// Whether a function whose `rule` has the return address on the stack is yet to point x29 at that
/// record, or has popped it. Tables show neither, or only the second.
pub(crate) fn is_outside_record(module: &Module<'_>, pc: u64, rule: &Rule, abi: &Abi) -> bool {
    let record = match rule.value_of(FP) {
        Value::Load(CFA, offset)
            if rule.return_address == Value::Load(CFA, offset.wrapping_add(8)) =>
        {
            rule.cfa.plus(offset)
        }
        _ => return false,
    };
    let mut machine = Machine::new(abi);
    for address in (0..MAX_STRAIGHT_RUN).map(|index| pc.wrapping_add(4 * index)) {
        let Some(op) = module.bytes_at(address).and_then(word) else { return false };
        if let Some(flow) = flow(op) {
            // A jump through x16 or x17 may be a `switch`.
            let is_ret = matches!(flow, Flow::Return(_)) && bits(op, 22, 1) == 1;
            return is_ret && machine.get(LR) == Value::Sum(LR, 0);
        }
        arithmetic(op, &mut machine);
        transfer(op, &mut machine);
        if matches!(record, Value::Sum(SP, _)) && machine.get(FP) == record {
            return true;
        }
    }
    false
}

fn flow(op: u32) -> Option<Flow> {
    let distance = |low, count| 4 * signed(bits(op, low, count), count);
    Some(match op {
        // ret, retaa and retab
        0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff => Flow::Return(LR),
        // PLT stubs and tail calls jump through x16 and x17.
        0xd61f_0200 | 0xd61f_0220 => Flow::Return(LR),
        _ if op >> 26 == 0x25 || op & 0xfeff_f000 == 0xd63f_0000 => Flow::Call,
        _ if op >> 26 == 0x05 => Flow::Jump(distance(0, 26)),
        _ if op >> 24 == 0x54 || bits(op, 25, 6) == 0x1a => Flow::Branch(distance(5, 19)),
        _ if bits(op, 25, 6) == 0x1b => Flow::Branch(distance(5, 14)),
        // Other jumps through registers, brk and udf
        _ if op >> 25 == 0x6b || op >> 21 == 0x6a1 || op >> 16 == 0 => Flow::Lost,
        _ => return None,
    })
}

fn arithmetic(op: u32, machine: &mut Machine<'_>) {
    let [rd, rn, rm] = [0, 5, 16].map(|low| bits(op, low, 5) as Column);
    let sign = 1 - 2 * bits(op, 30, 1) as i32;
    match op >> 21 {
        // add and sub, of an immediate and of an extended register
        0x488..=0x48b | 0x688..=0x68b => {
            machine.add(rd, rn, sign * (bits(op, 10, 12) << (12 * bits(op, 22, 1))) as i32);
        }
        0x459 | 0x659 if bits(op, 10, 6) == 0x18 && rm != SP => {
            machine.add_register(rd, rn, rm, sign)
        }
        // movz
        0x694 if rd != SP => machine.set(rd, Value::Constant(bits(op, 5, 16) as i32)),
        // movk
        0x794..=0x797 if rd != SP => machine.set(rd, Value::Unknown),
        // The rest of what can write sp: and, add and sub, and SVE's addvl
        0x490..=0x493 | 0x459 | 0x659 => machine.set(rd, Value::Unknown),
        0x021 if bits(op, 11, 5) == 0x0a => machine.set(rd, Value::Unknown),
        _ => {}
    }
}

fn transfer(op: u32, machine: &mut Machine<'_>) {
    let [rt, rn, rt2] = [0, 5, 10].map(|low| bits(op, low, 5) as Column);
    let (size, is_vector, is_load) = (op >> 30, bits(op, 26, 1) == 1, bits(op, 22, 1) == 1);
    // Modes 1 and 3 write the address back, after and before the access.
    let (registers, mode, offset) = match bits(op, 27, 3) {
        0b101 if bits(op, 25, 1) == 0 => {
            let scale = if is_vector { 4 << size } else { 4 << (size / 2) };
            let registers = if size == 2 { [rt, rt2] } else { [SP; 2] };
            (registers, bits(op, 23, 2), scale * signed(bits(op, 15, 7), 7))
        }
        0b111 => {
            let registers = [if size == 3 && bits(op, 23, 1) == 0 { rt } else { SP }, SP];
            match (bits(op, 24, 2), bits(op, 21, 1)) {
                (1, _) => (registers, 0, 8 * bits(op, 10, 12) as i32),
                (0, 0) => (registers, bits(op, 10, 2), signed(bits(op, 12, 9), 9)),
                _ => return,
            }
        }
        _ => return,
    };
    let address = machine.get(rn).plus(if mode == 1 { 0 } else { offset });
    if mode & 1 == 1 {
        machine.add(rn, rn, offset);
    }
    for (slot, register) in [0, 8].into_iter().zip(registers) {
        if register != SP && !is_vector {
            machine.transfer(is_load, register, address.plus(slot));
        }
    }
}

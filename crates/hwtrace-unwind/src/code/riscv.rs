//! The RISC-V instructions that make and undo frames, compressed ones included.

use hwtrace_regs::Arch;

use super::{
    fields::{bits, halfword, signed, word},
    machine::Machine,
    search::Flow,
};
use crate::{abi::Column, rule::Value};

const ZERO: Column = 0;
const RA: Column = 1;
const SP: Column = 2;
/// `tail` jumps through t1, and a PLT stub through t3, leaving its own address in t1.
const T1: Column = 6;

pub(super) fn run(code: &[u8], machine: &mut Machine<'_>) -> Option<(u64, Flow)> {
    machine.set(ZERO, Value::Constant(0));
    match halfword(code)? {
        first if first & 3 == 3 => Some((4, full(word(code)?, machine))),
        only => Some((2, compressed(only, machine))),
    }
}

/// Gathers a scattered immediate. Each field is where it starts, its length, and where it goes.
fn gather(op: u32, fields: &[(u32, u32, u32)]) -> u32 {
    fields.iter().map(|&(low, count, to)| bits(op, low, count) << to).sum()
}

fn jump_through(register: Column) -> Flow {
    if matches!(register, RA | T1) { Flow::Return(RA) } else { Flow::Lost }
}

fn full(op: u32, machine: &mut Machine<'_>) -> Flow {
    let [rd, rs1, rs2] = [7, 15, 20].map(|low| bits(op, low, 5) as Column);
    let (function, immediate) = (bits(op, 12, 3), op as i32 >> 20);
    let is_whole_register = 1 << function == machine.abi.word();
    match bits(op, 0, 7) {
        0x13 | 0x1b if function == 0 => machine.add(rd, rs1, immediate),
        0x33 if function == 0 && op >> 25 == 0 => machine.add_register(rd, rs1, rs2, 1),
        0x33 if function == 0 && op >> 25 == 0x20 => machine.add_register(rd, rs1, rs2, -1),
        0x37 => machine.set(rd, Value::Constant(op as i32 & !0xfff)),
        0x03 if is_whole_register => machine.load(rd, machine.get(rs1).plus(immediate)),
        0x23 if is_whole_register => {
            machine.store(rs2, machine.get(rs1).plus(immediate & !31 | i32::from(rd)));
        }
        0x63 => {
            return Flow::Branch(signed(
                gather(op, &[(8, 4, 1), (25, 6, 5), (7, 1, 11), (31, 1, 12)]),
                13,
            ));
        }
        0x6f | 0x67 if rd == RA => return Flow::Call,
        0x6f if rd == ZERO => {
            return Flow::Jump(signed(
                gather(op, &[(21, 10, 1), (20, 1, 11), (12, 8, 12), (31, 1, 20)]),
                21,
            ));
        }
        0x67 if rd == ZERO => return jump_through(rs1),
        0x67 if rd == T1 => return Flow::Return(RA),
        0x6f | 0x67 => return Flow::Lost,
        // ebreak and unimp
        0x73 if op == 0x0010_0073 || op == 0xc000_1073 => return Flow::Lost,
        0x03 | 0x13 | 0x17 | 0x1b | 0x2f | 0x33 | 0x3b | 0x73 => machine.set(rd, Value::Unknown),
        _ => {}
    }
    Flow::Next
}

fn compressed(op: u32, machine: &mut Machine<'_>) -> Flow {
    let is_64 = machine.abi.arch == Arch::Riscv64;
    let [rd, rs2] = [7, 2].map(|low| bits(op, low, 5) as Column);
    let small = signed(gather(op, &[(2, 5, 0), (12, 1, 5)]), 6);
    let sp = machine.get(SP);
    let above_sp = |fields: &[_]| sp.plus(gather(op, fields) as i32);
    match (op & 3, op >> 13) {
        _ if op == 0 => return Flow::Lost,
        // addi4spn
        (0, 0) => {
            machine.set(8 + rs2 % 8, above_sp(&[(6, 1, 2), (5, 1, 3), (11, 2, 4), (7, 4, 6)]))
        }
        (0, 2) => machine.set(8 + rs2 % 8, Value::Unknown),
        (0, 3) if is_64 => machine.set(8 + rs2 % 8, Value::Unknown),
        (1, 1) if !is_64 => return Flow::Call,
        (1, 0 | 1) => machine.add(rd, rd, small),
        (1, 2) => machine.set(rd, Value::Constant(small)),
        // addi16sp
        (1, 3) if rd == SP => {
            let fields = [(6, 1, 4), (2, 1, 5), (5, 1, 6), (3, 2, 7), (12, 1, 9)];
            machine.add(SP, SP, signed(gather(op, &fields), 10));
        }
        (1, 3) => machine.set(rd, Value::Constant(small << 12)),
        (1, 4) => machine.set(8 + rd % 8, Value::Unknown),
        (1, 5) => {
            let fields = [
                (3, 3, 1),
                (11, 1, 4),
                (2, 1, 5),
                (7, 1, 6),
                (6, 1, 7),
                (9, 2, 8),
                (8, 1, 10),
                (12, 1, 11),
            ];
            return Flow::Jump(signed(gather(op, &fields), 12));
        }
        (1, 6 | 7) => {
            let fields = [(3, 2, 1), (10, 2, 3), (2, 1, 5), (5, 2, 6), (12, 1, 8)];
            return Flow::Branch(signed(gather(op, &fields), 9));
        }
        (2, 2) if !is_64 => machine.load(rd, above_sp(&[(4, 3, 2), (12, 1, 5), (2, 2, 6)])),
        (2, 3) if is_64 => machine.load(rd, above_sp(&[(5, 2, 3), (12, 1, 5), (2, 3, 6)])),
        (2, 0 | 2) => machine.set(rd, Value::Unknown),
        (2, 4) => match (bits(op, 12, 1), rd, rs2) {
            (0, _, ZERO) => return jump_through(rd),
            (0, ..) => machine.add(rd, rs2, 0),
            (_, ZERO, ZERO) => return Flow::Lost,
            (_, _, ZERO) => return Flow::Call,
            _ => machine.add_register(rd, rd, rs2, 1),
        },
        (2, 6) if !is_64 => machine.store(rs2, above_sp(&[(9, 4, 2), (7, 2, 6)])),
        (2, 7) if is_64 => machine.store(rs2, above_sp(&[(10, 3, 3), (7, 3, 6)])),
        _ => {}
    }
    Flow::Next
}

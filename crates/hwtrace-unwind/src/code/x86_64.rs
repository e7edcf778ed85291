//! Follows the x86-64 instructions that make and undo frames.
//!
//! With no link register to lose, a path that runs on past a call that never returns would take
//! the next function's return for its own. But it would return at the very depth of that call,
//! which a function does only if it has no frame at all. Compilers leave the stack so misaligned
//! only for a leaf that they can see, so the callee is then followed too, and must return as one.

use super::{
    machine::Machine,
    search::{Flow, Path, search},
    x86_decode::{self, Instruction, Opcode, Operand, RBP, RSP},
};
use crate::{
    Module,
    abi::{Abi, Column},
    rule::{Rule, Value},
    site::Site,
};

const RETURN_ADDRESS: Column = 16;
const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
/// rbx, rbp, and r12 to r15.
const CALLEE_SAVED: u16 = 0xf028;

pub(super) fn rule(module: &Module<'_>, site: Site, abi: &Abi) -> Option<Rule> {
    let mut path = X86Path::new(module, abi);
    if !site.is_interrupted {
        let callee = match module.bytes_at(site.address.wrapping_sub(5)) {
            Some(&[0xe8, a, b, c, d, ..]) => {
                Some(site.address.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()))
            }
            _ => None,
        };
        path.call(callee);
    }
    search(site.address, path)
}

#[derive(Clone)]
struct X86Path<'a> {
    module: &'a Module<'a>,
    machine: Machine<'a>,
    /// Of the calls that were made with the highest rsp, the last: that rsp, and any known callee.
    highest_call: Option<(Value, Option<u64>)>,
    follows_call: bool,
    /// Whether saved registers have been popped, so that an indirect jump is no `switch`.
    is_leaving: bool,
    /// Whether the question is only if a callee returns without a call of its own.
    is_callee: bool,
}

impl<'a> X86Path<'a> {
    fn new(module: &'a Module<'a>, abi: &'a Abi) -> Self {
        let machine = Machine::new(abi);
        let (follows_call, is_leaving, is_callee) = Default::default();
        Self { module, machine, highest_call: None, follows_call, is_leaving, is_callee }
    }

    fn call(&mut self, callee: Option<u64>) -> Flow {
        if self.is_callee {
            return Flow::Lost;
        }
        let sp = self.machine.sp();
        let is_lower = |(highest, _)| distance(highest, sp).is_some_and(|it| it < 0);
        if sp != Value::Unknown && !self.highest_call.is_some_and(is_lower) {
            self.highest_call = Some((sp, callee));
        }
        (self.follows_call, self.is_leaving) = (true, false);
        Flow::Call
    }

    /// Only rsp and rbp are followed. Where rbp is no frame pointer, it is restored in the end.
    fn column(&self, register: u8) -> Option<Column> {
        match register {
            RSP => Some(self.machine.abi.sp),
            RBP => Some(self.machine.abi.fp),
            _ => None,
        }
    }

    fn get(&self, register: u8) -> Value {
        self.column(register).map_or(Value::Unknown, |column| self.machine.get(column))
    }

    fn set(&mut self, register: u8, value: Value) {
        if let Some(column) = self.column(register) {
            self.machine.set(column, value);
        }
    }

    fn address(&self, operand: Operand) -> Value {
        match operand {
            Operand::Based(base, displacement) => self.get(base).plus(displacement),
            _ => Value::Unknown,
        }
    }

    fn transfer(&mut self, is_load: bool, register: u8, address: Value) {
        if let Some(column) = self.column(register) {
            self.machine.transfer(is_load, column, address);
        }
    }

    fn move_sp(&mut self, amount: i32) {
        self.set(RSP, self.get(RSP).plus(amount));
    }

    fn pop(&mut self, register: u8) {
        let top = self.get(RSP);
        self.move_sp(8);
        self.transfer(true, register, top);
        self.is_leaving |= CALLEE_SAVED >> register & 1 != 0;
    }

    fn leave_by_ret(&mut self, arguments: u16) -> Flow {
        self.machine.load(RETURN_ADDRESS, self.get(RSP));
        self.move_sp(8);
        // Nothing that keeps to the ABI pops its arguments.
        if arguments == 0 { Flow::Return(RETURN_ADDRESS) } else { Flow::Lost }
    }

    fn one_byte(&mut self, op: u8, instruction: Instruction, address: u64) -> Flow {
        let Instruction { length, reg, rm, immediate, .. } = instruction;
        let target = immediate.wrapping_add(length as i32);
        match (op, reg & 7) {
            (0x50..=0x57, _) => {
                self.move_sp(-8);
                self.transfer(false, reg, self.get(RSP));
            }
            (0x58..=0x5f, _) => self.pop(reg),
            (0x68 | 0x6a | 0x9c, _) | (0xff, 6) => {
                self.move_sp(-8);
                // `push $5; pop %rbx` is a short way to load a constant.
                let next = self.module.bytes_at(address.wrapping_add(length as u64));
                if let Some(pop) = next.and_then(x86_decode::decode)
                    && matches!(pop.opcode, Opcode::OneByte(0x58..=0x5f))
                {
                    self.move_sp(8);
                    self.set(pop.reg, Value::Unknown);
                    return Flow::Jump((length + pop.length) as i32);
                }
            }
            (0x8f | 0x9d, _) => self.move_sp(8),
            (0xc9, _) => {
                self.set(RSP, self.get(RBP));
                self.pop(RBP);
            }
            (0x70..=0x7f | 0xe0..=0xe3, _) => return Flow::Branch(target),
            (0xe9 | 0xeb, _) => return Flow::Jump(target),
            (0xe8, _) => return self.call(Some(address.wrapping_add_signed(target.into()))),
            (0xff, 2) => return self.call(None),
            (0xc2 | 0xc3, _) => return self.leave_by_ret(immediate as u16),
            (0xff, 4) if !self.is_callee && (self.is_leaving || rm == Operand::RipRelative) => {
                return self.leave_by_ret(0);
            }
            // enter, far transfers, traps, hlt, and what may be a `switch`
            (0xc8 | 0xca..=0xcc | 0xcf | 0xf1 | 0xf4, _) | (0xff, 3..=5) => return Flow::Lost,
            _ if instruction.is_wide => self.move_or_compute(op, instruction),
            _ => {}
        }
        Flow::Next
    }

    fn move_or_compute(&mut self, op: u8, Instruction { reg, rm, immediate, .. }: Instruction) {
        const ADD: u8 = 0;
        const SUB: u8 = 5;

        match (op, rm) {
            (0x89, Operand::Register(to)) => self.set(to, self.get(reg)),
            (0x8b, Operand::Register(from)) => self.set(reg, self.get(from)),
            (0x89 | 0x8b, _) => self.transfer(op == 0x8b, reg, self.address(rm)),
            (0x8d, _) => self.set(reg, self.address(rm)),
            (0x81 | 0x83, Operand::Register(RSP)) if reg & 7 == ADD => self.move_sp(immediate),
            (0x81 | 0x83, Operand::Register(RSP)) if reg & 7 == SUB => {
                self.move_sp(immediate.wrapping_neg());
            }
            // Other arithmetic on rsp. A comparison ends a loop that moves it to probe the stack.
            (0x01 | 0x21 | 0x29 | 0x39 | 0x3b | 0x81 | 0x83 | 0x87, Operand::Register(RSP)) => {
                self.set(RSP, Value::Unknown);
            }
            (0x03 | 0x23 | 0x2b | 0x87, _) | (0x39 | 0x3b, Operand::Register(_)) if reg == RSP => {
                self.set(RSP, Value::Unknown);
            }
            _ => {}
        }
    }

    fn returns(&self, callee: u64) -> bool {
        search(callee, Self { is_callee: true, ..Self::new(self.module, self.machine.abi) })
            .is_some()
    }
}

impl Path for X86Path<'_> {
    fn step(&mut self, address: u64) -> Option<(u64, Flow)> {
        let code = self.module.bytes_at(address)?;
        let instruction = x86_decode::decode(code)?;
        let is_nop = matches!(instruction.opcode, Opcode::OneByte(0x90) | Opcode::TwoByte(0x1f));
        // Zeros pad sections, and a call is followed by the next function if it never returns.
        if code.starts_with(&[0, 0]) || self.follows_call && code.starts_with(&ENDBR64) {
            return None;
        }
        self.follows_call &= is_nop;
        let flow = match instruction.opcode {
            Opcode::OneByte(op) => self.one_byte(op, instruction, address),
            Opcode::TwoByte(0x80..=0x8f) => {
                Flow::Branch(instruction.immediate.wrapping_add(instruction.length as i32))
            }
            // ud0 to ud2, and pushes and pops of fs and gs
            Opcode::TwoByte(0x0b | 0xb9 | 0xff | 0xa0 | 0xa1 | 0xa8 | 0xa9) => Flow::Lost,
            _ => Flow::Next,
        };
        Some((instruction.length as u64, flow))
    }

    fn rule_at_return(&self, column: Column) -> Option<Rule> {
        let rule = self.machine.rule_at_return(column)?;
        let Some((call, callee)) = self.highest_call else { return Some(rule) };
        let is_sound = match distance(call, self.machine.sp().plus(-8)) {
            Some(..0) => false,
            Some(0) => callee.is_some_and(|callee| self.returns(callee)),
            _ => true,
        };
        is_sound.then_some(rule)
    }
}

/// How far one place on the stack lies above another, if they count from the same register.
fn distance(from: Value, to: Value) -> Option<i32> {
    match (from, to) {
        (Value::Sum(base, from), Value::Sum(same, to)) if base == same => to.checked_sub(from),
        _ => None,
    }
}

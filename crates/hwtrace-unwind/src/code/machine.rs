//! Registers as they will be, in terms of what they are now.

use hwtrace_regs::Arch;

use crate::{
    abi::{A32_FP, Abi, CFA, Column},
    rule::{Kind, Rule, Value},
};

#[derive(Clone)]
pub(crate) struct Machine<'a> {
    pub(super) abi: &'a Abi,
    values: [Value; 32],
    /// For each of the [`followed`](Self::followed), the address and value of its latest save.
    saves: [Option<(Value, Value)>; 3],
}

impl<'a> Machine<'a> {
    pub(crate) fn new(abi: &'a Abi) -> Self {
        Self {
            abi,
            values: core::array::from_fn(|column| Value::Sum(column as Column, 0)),
            saves: [None; 3],
        }
    }

    /// The link register and the frame pointers. Decoders pass over most writes to other registers.
    fn followed(&self) -> [Option<Column>; 3] {
        [self.abi.link, Some(self.abi.fp), (self.abi.arch == Arch::Arm).then_some(A32_FP)]
    }

    pub(crate) fn get(&self, column: Column) -> Value {
        self.values[usize::from(column)]
    }

    pub(super) fn sp(&self) -> Value {
        self.get(self.abi.sp)
    }

    pub(super) fn set(&mut self, column: Column, value: Value) {
        self.values[usize::from(column)] = value;
    }

    pub(crate) fn add(&mut self, to: Column, from: Column, amount: i32) {
        self.set(to, self.get(from).plus(amount));
    }

    /// Adds a register times 1 or -1. Large frames are made and undone so.
    pub(super) fn add_register(&mut self, to: Column, from: Column, other: Column, sign: i32) {
        match self.get(other) {
            Value::Constant(amount) => self.add(to, from, amount.wrapping_mul(sign)),
            _ => self.set(to, Value::Unknown),
        }
    }

    pub(super) fn load(&mut self, to: Column, address: Value) {
        let save = self.saves.iter().flatten().find(|save| save.0 == address);
        self.set(to, save.map_or(address.loaded(), |save| save.1));
    }

    pub(super) fn store(&mut self, from: Column, address: Value) {
        let (value, is_on_stack) = (self.get(from), self.is_on_stack(address));
        // After its first save, a register may be spilled as any other is.
        if let Some(index) = self.followed().iter().position(|&it| it == Some(from))
            && is_on_stack
            && self.saves[index].is_none_or(|save| save.1 == value || save.0 == address)
        {
            self.saves[index] = Some((address, value));
        }
    }

    pub(super) fn transfer(&mut self, is_load: bool, column: Column, address: Value) {
        if is_load { self.load(column, address) } else { self.store(column, address) }
    }

    /// Pops a set of 32-bit registers, the lowest first.
    pub(crate) fn pop(&mut self, registers: u16) {
        let start = self.sp();
        self.add(self.abi.sp, self.abi.sp, 4 * registers.count_ones() as i32);
        self.transfer_each(true, registers, start);
    }

    pub(super) fn push(&mut self, registers: u16) {
        self.add(self.abi.sp, self.abi.sp, -4 * registers.count_ones() as i32);
        self.transfer_each(false, registers, self.sp());
    }

    pub(super) fn transfer_each(&mut self, is_load: bool, registers: u16, start: Value) {
        for (slot, column) in (0..).zip((0..16).filter(|column| registers >> column & 1 != 0)) {
            self.transfer(is_load, column, start.plus(4 * slot));
        }
    }

    pub(super) fn call(&mut self) {
        if let Some(link) = self.abi.link {
            self.set(link, Value::Unknown);
        }
    }

    /// Whether a frame is being made with no return address to put in it, given the earlier sp.
    pub(super) fn has_run_into_another_function(&self, earlier_sp: Value) -> bool {
        let is_lost = |link| self.get(link) == Value::Unknown;
        matches!((self.sp(), earlier_sp), (Value::Sum(base, now), Value::Sum(same, before)) if base == same && now < before)
            && self.abi.link.is_some_and(is_lost)
    }

    fn is_on_stack(&self, address: Value) -> bool {
        matches!(address, Value::Sum(base, _) if base == self.abi.sp || self.followed()[1..].contains(&Some(base)))
    }

    /// The rule of a function that returns now, if it would do so in a way that makes sense.
    pub(super) fn rule_at_return(&self, column: Column) -> Option<Rule> {
        let (abi, sp) = (self.abi, self.sp());
        let mut rule = self.bare_rule(Kind::Call, column)?;
        let is_sound = match rule.return_address {
            // Nothing below the present stack pointer has been saved yet.
            _ if matches!(self.get(column), Value::Load(base, ..0) if base == abi.sp) => false,
            Value::Sum(link, 0) => Some(link) == abi.link,
            Value::Load(CFA, offset) => offset < 0,
            _ => false,
        };
        let shrinks = !matches!(sp, Value::Sum(base, ..0) if base == abi.sp);
        let pointers = self.followed().into_iter().skip(1).flatten();
        rule.restored.extend(pointers.map(|column| (column, self.counted_from_cfa(column))));
        (is_sound && shrinks && self.is_on_stack(sp)).then_some(rule)
    }

    /// The rule that has every register, for when all writes to them were seen.
    pub(crate) fn whole_rule(&self, kind: Kind, column: Column) -> Option<Rule> {
        let is_changed = |&it: &Column| it != self.abi.sp && self.get(it) != Value::Sum(it, 0);
        let changed = (0..32).filter(is_changed).map(|it| (it, self.counted_from_cfa(it)));
        let mut rule = self.bare_rule(kind, column)?.restoring(changed);
        rule.keeps_others = true;
        Some(rule)
    }

    fn bare_rule(&self, kind: Kind, column: Column) -> Option<Rule> {
        let cfa = Some(self.sp()).filter(|&sp| sp != Value::Unknown)?;
        let mut rule = Rule::new(kind, cfa, self.counted_from_cfa(column));
        rule.return_column = self.abi.link.filter(|_| kind == Kind::Call);
        Some(rule)
    }

    /// A register's value as tables would put it, with the present stack pointer as the CFA.
    fn counted_from_cfa(&self, column: Column) -> Value {
        match (self.get(column), self.sp()) {
            (Value::Load(from, offset), Value::Sum(base, cfa)) if from == base => {
                offset.checked_sub(cfa).map_or(Value::Unknown, |offset| Value::Load(CFA, offset))
            }
            (value, _) => value,
        }
    }
}

//! Follows pointers through a function's code, from where DWARF declares them to where they are used.
//!
//! Optimised code keeps most addresses in registers that are no variable's, as for `p->next->key`
//! or `items[i].key`. So what holds of each register on all paths is worked out to a fixed point.

use std::collections::BTreeSet;

use hwtrace::regs::Arch;
use hwtrace::symbols::{Binary, Field, FrameBase, Function, LinkAddress, Types};

use super::effect::{Effect, Flow, REGISTERS, Register, Source, Sum};
use super::value::{Origin, Value};
use super::variables::{Registers, Variables};
use super::{a64, x86};

/// A longer function has no names.
const MAX_INSTRUCTIONS: usize = 1 << 16;
/// How often an instruction is visited, on average, before its function is given up.
const MAX_VISITS: usize = 64;

/// The member that each of a function's loads and stores touches, where that is known.
pub(super) fn accesses(
    binary: &Binary,
    types: &mut Types<'_>,
    function: &Function,
) -> Option<Vec<(u64, Field)>> {
    let code = Code::new(binary, function)?;
    let variables = Variables::new(types, function, &code.addresses, code.sp);
    let mut tracker = Tracker { code: &code, types, variables };
    tracker.variables.frame_base = match function.frame_base() {
        Some(FrameBase::Cfa) => Some(Value::exact(Origin::Frame(0), 0)),
        Some(FrameBase::Register(number)) if tracker.variables.needs_frame_base() => {
            tracker.after_prologue(number)
        }
        _ => None,
    };
    let mut found = Vec::new();
    tracker.run(|tracker, index, registers| {
        found
            .extend(tracker.field(index, registers, 0).map(|field| (code.addresses[index], field)));
    })?;
    Some(found)
}

struct Block {
    start: usize,
    end: usize,
    successors: [Option<usize>; 2],
    /// Whether no known branch leads here, as for the entry, a case of a switch or a landing pad.
    is_root: bool,
    /// What the unwind tables say of its start.
    cfa: Option<(u16, i64)>,
}

struct Code {
    addresses: Vec<u64>,
    effects: Vec<Effect>,
    blocks: Vec<Block>,
    /// Such a table may lead to any instruction, so no register is followed from one to the next.
    has_jump_table: bool,
    sp: Register,
    fp: Register,
}

impl Code {
    fn new(binary: &Binary, function: &Function) -> Option<Self> {
        let arch = binary.arch()?;
        let (sp, fp) = match arch {
            Arch::Aarch64 => (a64::SP, a64::FP),
            Arch::X86_64 => (x86::SP, x86::FP),
            _ => return None,
        };
        let (mut addresses, mut effects) = (Vec::new(), Vec::<Effect>::new());
        for range in function.code() {
            let (start, length) =
                (range.start.0, usize::try_from(range.end.0 - range.start.0).ok()?);
            let bytes = binary.code(range.start)?.get(..length)?;
            let decoded: Box<dyn Iterator<Item = (u64, Effect)>> = match arch {
                Arch::X86_64 => Box::new(x86::decode(bytes, start)),
                _ => Box::new(
                    bytes
                        .as_chunks()
                        .0
                        .iter()
                        .zip((start..range.end.0).step_by(4))
                        .map(|(word, at)| (at, a64::decode(u32::from_le_bytes(*word), at))),
                ),
            };
            if addresses.last().is_some_and(|&last| last >= start) {
                return None;
            }
            for (address, effect) in decoded.take(MAX_INSTRUCTIONS + 1 - addresses.len()) {
                addresses.push(address);
                effects.push(effect);
            }
            if addresses.len() > MAX_INSTRUCTIONS {
                return None;
            }
            // Nothing falls into the next part.
            let last = &mut effects.last_mut()?.flow;
            *last = match *last {
                Flow::Next | Flow::Padding => Flow::Exit,
                Flow::Conditional(target) => Flow::Jump(target),
                flow => flow,
            };
        }
        let blocks = blocks(binary, &addresses, &effects);
        let has_jump_table = effects.iter().any(|it| it.flow == Flow::Indirect)
            && blocks.iter().filter(|it| it.is_root).count() > 1;
        Some(Self { addresses, effects, blocks, has_jump_table, sp, fp })
    }
}

fn blocks(binary: &Binary, addresses: &[u64], effects: &[Effect]) -> Vec<Block> {
    let target = |effect: &Effect| match effect.flow {
        Flow::Jump(target) | Flow::Conditional(target) => addresses.binary_search(&target).ok(),
        _ => None,
    };
    let falls = |index: usize| {
        matches!(effects[index].flow, Flow::Next | Flow::Padding | Flow::Conditional(_))
    };
    let mut is_target = vec![false; effects.len()];
    for index in effects.iter().filter_map(target) {
        is_target[index] = true;
    }

    let (mut blocks, mut is_reached) = (Vec::<Block>::new(), false);
    for (index, effect) in effects.iter().enumerate() {
        // Padding that nothing leads to is left out, since it would make the code after it unknown.
        if index > 0 && !is_reached && !is_target[index] && effect.flow == Flow::Padding {
            continue;
        }
        let follows = is_reached && matches!(effects[index - 1].flow, Flow::Next | Flow::Padding);
        match blocks.last_mut().filter(|_| follows && !is_target[index]) {
            Some(block) => block.end = index + 1,
            None => {
                let is_entry = starts_function(binary, addresses[index]);
                let is_root = is_entry || !is_reached && !is_target[index];
                let cfa = binary.unwind_module().and_then(|module| module.cfa(addresses[index]));
                blocks.push(Block {
                    start: index,
                    end: index + 1,
                    successors: [None; 2],
                    is_root,
                    cfa,
                });
            }
        }
        is_reached = falls(index);
    }
    for number in 0..blocks.len() {
        let last = blocks[number].end - 1;
        let starts = [falls(last).then_some(last + 1), target(&effects[last])];
        blocks[number].successors =
            starts.map(|start| blocks.binary_search_by_key(&start?, |it| it.start).ok());
    }
    blocks
}

/// A loop may lead back to the entry, which callers reach too. They never reach a cold part.
fn starts_function(binary: &Binary, address: u64) -> bool {
    let symbol = binary.symbol(LinkAddress(address));
    symbol.is_some_and(|it| it.address().0 == address && !it.raw_name().contains(".cold"))
}

struct Tracker<'t, 'b> {
    code: &'t Code,
    types: &'t mut Types<'b>,
    variables: Variables,
}

impl Tracker<'_, '_> {
    /// Tells of the registers before each instruction, once they hold for every path to it.
    fn run(&mut self, mut visit: impl FnMut(&mut Self, usize, &Registers)) -> Option<()> {
        let Code { blocks, sp, fp, .. } = self.code;
        let mut at_root = [Value::UNKNOWN; REGISTERS];
        for register in [*sp, *fp] {
            at_root[usize::from(register)] = Value::exact(Origin::Unreached, 0);
        }
        let mut states = Vec::from_iter(blocks.iter().map(|it| it.is_root.then_some(at_root)));
        let mut pending = BTreeSet::from_iter((0..blocks.len()).filter(|&it| blocks[it].is_root));
        let mut budget = MAX_VISITS * self.code.effects.len();
        loop {
            while let Some(number) = pending.pop_first() {
                let block = &blocks[number];
                budget = budget.checked_sub(block.end - block.start)?;
                let after = self.walk(block, states[number]?, &mut |_, _, _| {});
                for next in block.successors.into_iter().flatten() {
                    let met = states[next]
                        .map_or(after, |known| self.meet(blocks[next].start, &known, &after));
                    if states[next].replace(met) != Some(met) {
                        pending.insert(next);
                    }
                }
            }
            // A case of a switch may be a loop, to which only its own branch is known to lead.
            let Some(unreached) = states.iter().position(Option::is_none) else { break };
            states[unreached] = Some(at_root);
            pending.insert(unreached);
        }
        for (block, state) in blocks.iter().zip(states) {
            self.walk(block, state?, &mut visit);
        }
        Some(())
    }

    fn walk(
        &mut self,
        block: &Block,
        mut registers: Registers,
        visit: &mut impl FnMut(&mut Self, usize, &Registers),
    ) -> Registers {
        if let Some((number, offset)) = block.cfa
            && let Some(register) = registers.get_mut(usize::from(number))
        {
            *register = Value::exact(Origin::Frame(0), offset.wrapping_neg());
        }
        for index in block.start..block.end {
            if self.code.has_jump_table {
                self.forget_all_but_frame(&mut registers);
            }
            self.variables.declare(self.types, index, &mut registers);
            visit(self, index, &registers);
            let effect = &self.code.effects[index];
            let values = effect
                .writes
                .map(|it| it.map(|(to, source)| (to, self.value(index, &registers, source))));
            let mut clobbers = effect.clobbers;
            while clobbers != 0 {
                registers[clobbers.trailing_zeros() as usize] = Value::UNKNOWN;
                clobbers &= clobbers - 1;
            }
            for (to, value) in values.into_iter().flatten() {
                registers[usize::from(to)] = value;
            }
        }
        registers
    }

    fn forget_all_but_frame(&self, registers: &mut Registers) {
        let kept =
            [self.code.sp, self.code.fp].map(|it| (usize::from(it), registers[usize::from(it)]));
        *registers = [Value::UNKNOWN; REGISTERS];
        for (register, value) in kept {
            if matches!(value.origin, Origin::Frame(_) | Origin::Unreached) {
                registers[register] = value;
            }
        }
    }

    fn meet(&mut self, index: usize, known: &Registers, other: &Registers) -> Registers {
        std::array::from_fn(|register| {
            let mut pair = [known[register], other[register]];
            let is_unreached = pair.iter().any(|it| it.origin == Origin::Unreached);
            // A pointer that moves may be walking through an array on the stack.
            if pair[0] != pair[1] && !is_unreached && register != usize::from(self.code.sp) {
                for value in pair.iter_mut().filter(|it| it.is_frame()) {
                    *value = self
                        .variables
                        .in_frame(self.types, index, other, *value)
                        .unwrap_or(Value::UNKNOWN);
                }
            }
            pair[0].meet(pair[1], self.types)
        })
    }

    fn value(&mut self, index: usize, registers: &Registers, source: Source) -> Value {
        let get = |register: Register| registers[usize::from(register)];
        match source {
            Source::Sum(sum) => total(sum, get),
            Source::Narrow(sum) => total(sum, |register| get(register).as_number()),
            Source::MultiplyAdd(one, other, addend) => {
                let product = match [get(one), get(other)].map(Value::as_number) {
                    [value, Value { stride: 0, offset, .. }]
                    | [Value { stride: 0, offset, .. }, value] => value.times(offset),
                    _ => Value::UNKNOWN,
                };
                addend.map_or(product, |addend| get(addend).plus(product))
            }
            Source::Masked(register, _) if get(register).is_frame() => {
                Value::exact(Origin::Frame(index as u32 + 1), 0)
            }
            Source::Masked(_, zeros) => Value::multiple_of(1 << zeros.min(32)),
            Source::Either(one, other) => get(one).meet(get(other), self.types),
            Source::Load(distance) => self.load(index, registers, distance),
            Source::AddLoad(register) => get(register).plus(self.load(index, registers, 0)),
        }
    }

    fn load(&mut self, index: usize, registers: &Registers, distance: i64) -> Value {
        let field = self
            .field(index, registers, distance)
            .or_else(|| self.static_field(index, registers, distance));
        field.and_then(|field| Value::held_in(self.types, field)).unwrap_or(Value::UNKNOWN)
    }

    /// The member that lies this far into an instruction's access.
    fn field(&mut self, index: usize, registers: &Registers, distance: i64) -> Option<Field> {
        let access = self.code.effects[index].access?;
        let mut address = total(access.address, |it| registers[usize::from(it)]).moved(distance);
        if address.is_frame() {
            let declared =
                |it| self.variables.declared(index, it).unwrap_or(registers[usize::from(it)]);
            let variable = self.variables.in_frame(self.types, index, registers, address);
            address = variable.unwrap_or_else(|| total(access.address, declared).moved(distance));
        }
        address.field(self.types, access.width)
    }

    fn static_field(
        &mut self,
        index: usize,
        registers: &Registers,
        distance: i64,
    ) -> Option<Field> {
        let access = self.code.effects[index].access?;
        let address = total(access.address, |it| registers[usize::from(it)]).moved(distance);
        if address.origin != Origin::Zero || !address.stride.is_multiple_of(access.width) {
            return None;
        }
        let (ty, offset) = self.types.static_at(LinkAddress(address.offset as u64))?;
        self.types.field(ty, offset, address.stride)
    }

    /// What LLVM means by a register as the frame base: its value in the function's body.
    fn after_prologue(&mut self, number: u16) -> Option<Value> {
        let (effects, register) = (&self.code.effects, usize::from(number));
        let (mut offsets, mut pushes_arguments) = (BTreeSet::new(), false);
        self.run(|_, index, registers| {
            if let Some(&Value { origin: Origin::Frame(0), offset, stride: 0 }) =
                registers.get(register)
            {
                offsets.insert(offset);
                // At the entry, only the return address has been pushed.
                pushes_arguments |= effects[index].is_push
                    && offset < -8
                    && index > 0
                    && !effects[index - 1].is_push;
            }
        })?;
        let is_known =
            if number == u16::from(self.code.sp) { !pushes_arguments } else { offsets.len() == 1 };
        offsets.first().filter(|_| is_known).map(|&offset| Value::exact(Origin::Frame(0), offset))
    }
}

fn total(sum: Sum, get: impl Fn(Register) -> Value) -> Value {
    let value = match (sum.base, sum.index) {
        (Some(base), Some((index, scale))) if base == index => {
            get(base).times(scale.wrapping_add(1))
        }
        (Some(base), Some((index, scale))) => get(base).plus(get(index).times(scale)),
        (Some(base), None) => get(base),
        (None, Some((index, scale))) => get(index).times(scale),
        (None, None) => Value::multiple_of(0),
    };
    value.moved(sum.constant)
}

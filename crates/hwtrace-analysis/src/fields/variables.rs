//! What DWARF says of a function's registers and stack, by the index of each instruction.

use std::cmp::Reverse;
use std::ops::Range;

use hwtrace::symbols::{Function, Storage, Type, Types, Variable};

use super::effect::{REGISTERS, Register};
use super::value::{Origin, Value};

/// How many instructions, over all its variables, a function's registers are declared for.
const MAX_DECLARED: usize = 1 << 24;

pub(super) type Registers = [Value; REGISTERS];

/// Some bytes of a variable, which lie in memory.
struct Slot {
    instructions: Range<usize>,
    /// There is none for the frame base.
    base: Option<Register>,
    offset: i64,
    ty: Type,
    bytes: Range<u64>,
}

pub(super) struct Variables {
    /// The pointers in registers before each instruction. They are unknown where variables disagree.
    declared: Vec<Vec<(Register, Value)>>,
    slots: Vec<Slot>,
    pub(super) frame_base: Option<Value>,
}

impl Variables {
    pub(super) fn new(
        types: &mut Types<'_>,
        function: &Function,
        addresses: &[u64],
        sp: Register,
    ) -> Self {
        let (mut pointers, mut slots) = (Vec::new(), Vec::new());
        for variable in function.variables() {
            let index = |address: u64| addresses.partition_point(|&it| it < address);
            let instructions = index(variable.code().start.0)..index(variable.code().end.0);
            if instructions.is_empty() {
                continue;
            }
            let pointer = pointer(types, variable).filter(|&(register, _)| register != sp);
            pointers
                .extend(pointer.map(|(register, value)| (instructions.clone(), register, value)));
            slots.extend(slot(types, variable, instructions));
        }
        pointers.sort_by_key(|&(_, _, value)| rank(types, value));
        slots.sort_by_key(|slot| Reverse(types.size(slot.ty)));

        let (mut declared, mut work) = (vec![Vec::new(); addresses.len()], 0);
        for (instructions, register, value) in pointers {
            work += instructions.len();
            if work > MAX_DECLARED {
                declared.fill(Vec::new());
                break;
            }
            let mut agreed = Value::UNKNOWN;
            for known in &mut declared[instructions] {
                match known.iter_mut().find(|(it, _)| *it == register) {
                    None => known.push((register, value)),
                    Some((_, outer)) if *outer == agreed || agree(types, *outer, value) => {
                        agreed = *outer
                    }
                    Some((_, outer)) => *outer = Value::UNKNOWN,
                }
            }
        }
        Self { declared, slots, frame_base: None }
    }

    pub(super) fn needs_frame_base(&self) -> bool {
        self.slots.iter().any(|slot| slot.base.is_none())
    }

    /// Adds what is declared before an instruction to what the code has shown.
    pub(super) fn declare(&self, types: &mut Types<'_>, index: usize, registers: &mut Registers) {
        for &(register, declared) in &self.declared[index] {
            let tracked = &mut registers[usize::from(register)];
            if *tracked != declared && !tracked.is_frame() && !tracked.covers(declared, types) {
                *tracked = declared;
            }
        }
    }

    /// The type of a pointer into the stack, which registers hold only as a place in the frame.
    pub(super) fn declared(&self, index: usize, register: Register) -> Option<Value> {
        self.declared[index].iter().find(|(it, _)| *it == register).map(|&(_, value)| value)
    }

    /// An address in the frame, as one in the variable that lies there.
    pub(super) fn in_frame(
        &self,
        types: &mut Types<'_>,
        index: usize,
        registers: &Registers,
        address: Value,
    ) -> Option<Value> {
        let mut found = None;
        for slot in self.slots.iter().filter(|slot| slot.instructions.contains(&index)) {
            let base = slot.base.map_or(self.frame_base, |it| Some(registers[usize::from(it)]));
            let Some(base) = base.filter(|it| it.origin == address.origin && it.stride == 0) else {
                continue;
            };
            let distance =
                address.offset.wrapping_sub(base.offset).wrapping_sub(slot.offset) as u64;
            if distance >= slot.bytes.end - slot.bytes.start {
                continue;
            }
            let offset = (slot.bytes.start + distance) as i64;
            let value = Value { origin: Origin::Object(slot.ty), offset, ..address };
            if !agree(types, *found.get_or_insert(value), value) {
                return None;
            }
        }
        found
    }
}

/// The outermost object comes first.
fn rank(types: &Types<'_>, value: Value) -> impl Ord + use<> {
    let is_scalar = value.ty().is_some_and(|ty| types.is_scalar(ty));
    (!value.is_within(types), is_scalar, Reverse(value.ty().and_then(|ty| types.size(ty))))
}

fn agree(types: &mut Types<'_>, outer: Value, inner: Value) -> bool {
    outer == inner || !inner.is_within(types) || outer.covers(inner, types)
}

fn register(number: u16) -> Option<Register> {
    (usize::from(number) < REGISTERS).then_some(number as Register)
}

/// A register that points to the variable, or to where the variable points.
fn pointer(types: &mut Types<'_>, variable: &Variable) -> Option<(Register, Value)> {
    let (number, offset, value) = match (variable.storage(), variable.piece()) {
        (Storage::Register(number, offset), piece) => {
            let field = types.field(variable.ty(), piece.map_or(0, |piece| piece.start), 0)?;
            (number, offset, Value::held_in(types, field)?)
        }
        (Storage::Memory(number, offset), None) => {
            (number, offset, Value::exact(Origin::Object(variable.ty()), 0))
        }
        _ => return None,
    };
    Some((register(number)?, value.moved(offset.wrapping_neg())))
}

fn slot(types: &Types<'_>, variable: &Variable, instructions: Range<usize>) -> Option<Slot> {
    let (base, offset) = match variable.storage() {
        Storage::Frame(offset) => (None, offset),
        Storage::Memory(number, offset) => (Some(register(number)?), offset),
        _ => return None,
    };
    let bytes = variable.piece().or_else(|| Some(0..types.size(variable.ty())?))?;
    Some(Slot { instructions, base, offset, ty: variable.ty(), bytes })
}

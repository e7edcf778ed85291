//! The A32 instructions that make and undo frames, and what Thumb shares with them.
//!
//! Apart from branches, a conditional instruction is taken to run. Compilers make a whole epilogue
//! conditional or none of it.

use super::{
    fields::{bits, signed, word},
    machine::Machine,
    search::Flow,
};
use crate::{Module, abi::Column, rule::Value};

/// PLT stubs and veneers jump through this.
const IP: Column = 12;
pub(crate) const SP: Column = 13;
pub(crate) const LR: Column = 14;
pub(crate) const PC: Column = 15;

const ALWAYS: u32 = 0xe;

/// No sample says which instruction set was running. But most A32 words start with the condition
/// "always", and few words of Thumb code look so, apart from those that start a wide instruction.
pub(super) fn is_thumb(module: &Module<'_>, address: u64) -> bool {
    let nearby =
        (-4..8).filter_map(|words| word(module.bytes_at(address.wrapping_add_signed(4 * words))?));
    let for_a32 = |op: u32| match op >> 24 {
        0xe0..=0xe6 => 2,
        // Constants among the code are mostly small.
        0xe7..=0xef | 0x00 | 0xff => 0,
        _ => -1,
    };
    !address.is_multiple_of(4) || nearby.map(for_a32).sum::<i32>() < 0
}

pub(super) fn run(code: &[u8], machine: &mut Machine<'_>) -> Option<(u64, Flow)> {
    let op = word(code)?;
    let [rm, rd, rn] = [0, 12, 16].map(|low| bits(op, low, 4) as Column);
    let distance = 8 + 4 * signed(op, 24);
    let immediate = bits(op, 0, 8).rotate_right(2 * bits(op, 8, 4)) as i32;
    let flow = match (op >> 28, bits(op, 20, 8)) {
        (0xf, 0xa0..=0xbf) | (_, 0xb0..=0xbf) => Flow::Call,
        (0xf, _) => Flow::Next,
        (ALWAYS, 0xa0..=0xaf) => Flow::Jump(distance),
        (_, 0xa0..=0xaf) => Flow::Branch(distance),
        (_, 0x12) if bits(op, 4, 16) == 0xfff1 => jump_through(rm),
        (_, 0x12) if bits(op, 4, 16) == 0xfff3 => Flow::Call,
        (_, 0x1a) if bits(op, 4, 8) == 0 => copy(machine, rd, rm),
        (_, 0x28) => write(machine, rd, machine.get(rn).plus(immediate)),
        (_, 0x24) => write(machine, rd, machine.get(rn).plus(immediate.wrapping_neg())),
        // ldrd and strd
        (_, 0x00..=0x1f) if op & 0x0050_00d0 == 0x0040_00d0 => {
            let access =
                Access::new(op, bits(op, 8, 4) << 4 | bits(op, 0, 4), bits(op, 21, 1) == 1);
            Access { is_load: bits(op, 5, 1) == 0, ..access }.run(machine, rn, &[rd, rd | 1])
        }
        // Multiplications, comparisons and the like, which have no rd
        (_, 0x00..=0x1f) if op & 0x90 == 0x90 => Flow::Next,
        (_, 0x10..=0x17 | 0x31..=0x33 | 0x35..=0x37) => Flow::Next,
        (_, 0x00..=0x3f) => write(machine, rd, Value::Unknown),
        (_, 0x40..=0x5f) if bits(op, 22, 1) == 0 => {
            Access::new(op, bits(op, 0, 12), bits(op, 21, 1) == 1).run(machine, rn, &[rd])
        }
        // udf, and a jump through a table
        (_, 0x7f) if bits(op, 4, 4) == 0xf => Flow::Lost,
        (_, 0x60..=0x7f) if op & 0x0010_0010 == 0x0010_0000 => write(machine, rd, Value::Unknown),
        (_, 0x80..=0x9f) => multiple(op, machine),
        _ => vectors(op, machine),
    };
    // The other way past a conditional jump through a table is to fall through.
    Some((4, if matches!(flow, Flow::Lost) && op >> 28 != ALWAYS { Flow::Next } else { flow }))
}

pub(super) fn jump_through(register: Column) -> Flow {
    if matches!(register, LR | IP) { Flow::Return(LR) } else { Flow::Lost }
}

pub(super) fn copy(machine: &mut Machine<'_>, to: Column, from: Column) -> Flow {
    if to == PC { jump_through(from) } else { write(machine, to, machine.get(from)) }
}

pub(super) fn write(machine: &mut Machine<'_>, to: Column, value: Value) -> Flow {
    if to == PC {
        return Flow::Lost;
    }
    machine.set(to, value);
    Flow::Next
}

/// A load or store at an immediate offset.
pub(super) struct Access {
    pub(super) is_load: bool,
    pub(super) offset: i32,
    pub(super) adds_first: bool,
    pub(super) writes_back: bool,
}

impl Access {
    /// From the bits that A32 and Thumb's paired forms keep in the same places.
    pub(super) fn new(op: u32, distance: u32, writes_back: bool) -> Self {
        let adds_first = bits(op, 24, 1) == 1;
        let offset = if bits(op, 23, 1) == 1 { distance as i32 } else { -(distance as i32) };
        Self {
            is_load: bits(op, 20, 1) == 1,
            offset,
            adds_first,
            writes_back: writes_back || !adds_first,
        }
    }

    pub(super) fn run(self, machine: &mut Machine<'_>, base: Column, registers: &[Column]) -> Flow {
        let address = machine.get(base).plus(if self.adds_first { self.offset } else { 0 });
        if self.writes_back {
            machine.add(base, base, self.offset);
        }
        for (slot, &register) in (0..).zip(registers) {
            machine.transfer(self.is_load, register, address.plus(4 * slot));
        }
        match (self.is_load && registers.contains(&PC), base) {
            (false, _) => Flow::Next,
            (true, IP) => Flow::Return(LR),
            (true, _) => Flow::Return(PC),
        }
    }
}

/// ldm and stm, which Thumb encodes alike.
pub(super) fn multiple(op: u32, machine: &mut Machine<'_>) -> Flow {
    let (base, registers, is_load) = (bits(op, 16, 4) as Column, op as u16, bits(op, 20, 1) == 1);
    let size = 4 * registers.count_ones() as i32;
    let (first, change) = match bits(op, 23, 2) {
        0 => (4 - size, -size),
        1 => (0, size),
        2 => (-size, -size),
        _ => (4, size),
    };
    let start = machine.get(base).plus(first);
    if bits(op, 21, 1) == 1 {
        machine.add(base, base, change);
    }
    machine.transfer_each(is_load, registers, start);
    if is_load && registers >> PC == 1 { Flow::Return(PC) } else { Flow::Next }
}

/// vpush and vpop, which Thumb encodes alike.
pub(super) fn vectors(op: u32, machine: &mut Machine<'_>) -> Flow {
    match op & 0x0fbf_0e00 {
        0x0d2d_0a00 => machine.add(SP, SP, -4 * bits(op, 0, 8) as i32),
        0x0cbd_0a00 => machine.add(SP, SP, 4 * bits(op, 0, 8) as i32),
        _ => {}
    }
    Flow::Next
}

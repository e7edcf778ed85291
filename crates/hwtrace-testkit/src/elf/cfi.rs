//! Call frame information.

use std::ops::Range;

use gimli::{
    Encoding, Format, Register, RunTimeEndian, constants,
    write::{
        Address, CallFrameInstruction, CommonInformationEntry, DebugFrame, EhFrame, EndianVec,
        Expression, FrameDescriptionEntry, FrameTable,
    },
};
use object::Endian;

use super::Machine;

/// One instruction to an unwinder. Registers go by their DWARF numbers.
#[derive(Clone, Debug)]
pub enum CfiOp {
    /// The CFA is this register plus an offset.
    Cfa(u16, i32),
    /// The CFA is the same register plus this offset.
    CfaOffset(i32),
    /// The CFA is the result of this DWARF expression.
    CfaExpression(Vec<u8>),
    /// A register is saved at this offset from the CFA.
    Offset(u16, i32),
    /// The first register is kept in the second.
    Register(u16, u16),
    /// A register is saved at the result of this DWARF expression.
    Expression(u16, Vec<u8>),
    /// A register's value is the result of this DWARF expression.
    ValExpression(u16, Vec<u8>),
    /// A register is as on entry.
    Restore(u16),
    /// A register is lost. For the return address, that marks the outermost frame.
    Undefined(u16),
    /// On AArch64, the return address is signed from here on, or no longer.
    NegateRaState,
}

impl From<CfiOp> for CallFrameInstruction {
    fn from(op: CfiOp) -> Self {
        match op {
            CfiOp::Cfa(base, offset) => Self::Cfa(Register(base), offset),
            CfiOp::CfaOffset(offset) => Self::CfaOffset(offset),
            CfiOp::CfaExpression(bytes) => Self::CfaExpression(Expression::raw(bytes)),
            CfiOp::Offset(saved, offset) => Self::Offset(Register(saved), offset),
            CfiOp::Register(saved, other) => Self::Register(Register(saved), Register(other)),
            CfiOp::Expression(saved, bytes) => {
                Self::Expression(Register(saved), Expression::raw(bytes))
            }
            CfiOp::ValExpression(saved, bytes) => {
                Self::ValExpression(Register(saved), Expression::raw(bytes))
            }
            CfiOp::Restore(saved) => Self::Restore(Register(saved)),
            CfiOp::Undefined(saved) => Self::Undefined(Register(saved)),
            CfiOp::NegateRaState => Self::NegateRaState,
        }
    }
}

/// Describes functions' frames, and writes that as `.eh_frame` or `.debug_frame`.
///
/// Each function starts as a call leaves it on the machine.
#[derive(Clone, Debug)]
pub struct Cfi {
    machine: Machine,
    functions: Vec<Function>,
}

#[derive(Clone, Debug)]
struct Function {
    addresses: Range<u64>,
    ops: Vec<(u32, CfiOp)>,
    is_signal_frame: bool,
}

impl Cfi {
    /// Describes no function yet.
    pub fn new(machine: Machine) -> Self {
        Self { machine, functions: Vec::new() }
    }

    /// Adds a function. Each instruction holds from its offset in the function on.
    pub fn function(
        mut self,
        addresses: Range<u64>,
        ops: impl IntoIterator<Item = (u32, CfiOp)>,
    ) -> Self {
        self.functions.push(Function {
            addresses,
            ops: ops.into_iter().collect(),
            is_signal_frame: false,
        });
        self
    }

    /// Marks the function added last as a signal's trampoline.
    pub fn signal_frame(mut self) -> Self {
        self.functions.last_mut().expect("no function has been added").is_signal_frame = true;
        self
    }

    /// A `.debug_frame`.
    pub fn debug_frame(&self) -> Vec<u8> {
        let mut section = DebugFrame(self.writer());
        self.table(None).write_debug_frame(&mut section).unwrap();
        section.0.into_vec()
    }

    /// An `.eh_frame` that is to be linked at this address.
    pub fn eh_frame(&self, address: u64) -> Vec<u8> {
        let mut section = EhFrame(self.writer());
        self.table(Some(address)).write_eh_frame(&mut section).unwrap();
        [section.0.slice(), &[0; 4]].concat()
    }

    /// The `.eh_frame_hdr`, at `address`, of the [`eh_frame`](Self::eh_frame) at `eh_frame_address`.
    pub fn eh_frame_hdr(&self, address: u64, eh_frame_address: u64) -> Vec<u8> {
        let (endian, section) = (self.machine.endian(), self.eh_frame(eh_frame_address));
        let field = |at: usize| endian.read_u32(section[at..at + 4].try_into().unwrap());
        let entries = std::iter::successors(Some(0), |&at| Some(at + 4 + field(at) as usize));
        let descriptions = entries
            .take(section.len())
            .take_while(|&at| field(at) != 0)
            .filter(|&at| field(at + 4) != 0);
        let mut rows: Vec<_> = (self.functions.iter().zip(descriptions))
            .map(|(function, at)| [function.addresses.start, eh_frame_address + at as u64])
            .collect();
        rows.sort_unstable();
        let start = [eh_frame_address.wrapping_sub(address + 4), rows.len() as u64];
        let fields =
            start.into_iter().chain(rows.concat().into_iter().map(|it| it.wrapping_sub(address)));
        [1, 0x1b, 0x03, 0x3b]
            .into_iter()
            .chain(fields.flat_map(|it| endian.write_u32(it as u32)))
            .collect()
    }

    fn writer(&self) -> EndianVec<RunTimeEndian> {
        let is_big = self.machine.endian().is_big_endian();
        EndianVec::new(if is_big { RunTimeEndian::Big } else { RunTimeEndian::Little })
    }

    fn table(&self, eh_frame_address: Option<u64>) -> FrameTable {
        let mut table = FrameTable::default();
        for function in &self.functions {
            // The writer refuses a negative 32-bit address, and `.eh_frame` does not state its size.
            let is_64 = self.machine.is_64() || eh_frame_address.is_some();
            let mut common = self.common(if is_64 { 8 } else { 4 });
            common.signal_trampoline = function.is_signal_frame;
            if eh_frame_address.is_some() {
                common.fde_address_encoding =
                    constants::DW_EH_PE_pcrel | constants::DW_EH_PE_sdata4;
            }
            // The writer takes its section to lie at 0.
            let Range { start, end } = function.addresses;
            let address = Address::Constant(start.wrapping_sub(eh_frame_address.unwrap_or(0)));
            let mut entry = FrameDescriptionEntry::new(address, (end - start) as u32);
            for (offset, op) in function.ops.clone() {
                entry.add_instruction(offset, op.into());
            }
            let common = table.add_cie(common);
            table.add_fde(common, entry);
        }
        table
    }

    fn common(&self, address_size: u8) -> CommonInformationEntry {
        let (sp, cfa, return_address) = match self.machine {
            Machine::X86_64 => (7, 8, 16),
            Machine::I386 => (4, 4, 8),
            Machine::Aarch64 => (31, 0, 30),
            Machine::Arm => (13, 0, 14),
            Machine::Riscv64 => (2, 0, 1),
            Machine::S390x => (15, 160, 14),
            Machine::Ppc => (1, 0, 65),
        };
        let encoding = Encoding { address_size, format: Format::Dwarf32, version: 1 };
        let mut common = CommonInformationEntry::new(encoding, 1, -4, Register(return_address));
        common.add_instruction(CfiOp::Cfa(sp, cfa).into());
        if matches!(self.machine, Machine::X86_64 | Machine::I386) {
            common.add_instruction(CfiOp::Offset(return_address, -cfa).into());
        }
        common
    }
}

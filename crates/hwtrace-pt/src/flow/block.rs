//! Decodes x86 instructions, as far as control flow needs.

use iced_x86::{Code as Opcode, DecoderError, DecoderOptions, Instruction, Mnemonic};

use super::Code;
use super::edge::Extent;
use crate::{BranchKind, ErrorKind, ExecMode};

const MAX_BYTES: usize = 128;

/// Instructions that run one after another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub(super) start: u64,
    pub(super) extent: Extent,
    pub(super) end: End,
}

/// What a block's last instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    /// Nothing of note: the block is full, or what follows cannot be decoded.
    Plain,
    PtWrite,
    WritesCr3,
    Conditional(u64),
    Jump(u64),
    Call(u64),
    IndirectJump,
    IndirectCall,
    Return,
    Far(BranchKind),
}

impl Block {
    /// Decodes up to the first branch, or up to `limit` if an instruction starts there.
    pub(super) fn decode(
        code: &(impl Code + ?Sized),
        start: u64,
        mode: ExecMode,
        limit: Option<u64>,
    ) -> Result<Self, ErrorKind> {
        let (mut bytes, mut length) = ([0; MAX_BYTES], 0);
        // An instruction may lie across two mappings.
        while let Some(room @ [_, ..]) = bytes.get_mut(length..)
            && let count @ 1.. = code.read(start.wrapping_add(length as u64), room)
        {
            length += count.min(room.len());
        }
        let mut decoder =
            iced_x86::Decoder::with_ip(mode.bits(), &bytes[..length], start, DecoderOptions::NONE);
        let mut block = Self { start, extent: Extent::default(), end: End::Plain };
        let mut instruction = Instruction::default();
        while block.end == End::Plain && limit != Some(block.next()) {
            decoder.decode_out(&mut instruction);
            match decoder.last_error() {
                DecoderError::None => {}
                _ if block.extent.instructions > 0 => break,
                DecoderError::NoMoreBytes => return Err(ErrorKind::MissingCode),
                _ => return Err(ErrorKind::BadInstruction),
            }
            let Extent { instructions, length: last, .. } = block.extent;
            let length = decoder.position() as u8;
            block.extent = Extent { instructions: instructions + 1, last, length };
            block.end = End::of(&instruction);
        }
        Ok(block)
    }

    pub(super) fn last(&self) -> u64 {
        self.start.wrapping_add(self.extent.last.into())
    }

    pub(super) fn next(&self) -> u64 {
        self.start.wrapping_add(self.extent.length.into())
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.extent.length.into()
    }

    /// Whether its call will be returned from. A call to the next instruction only reads the IP.
    pub(super) fn pushes_return(&self) -> bool {
        match self.end {
            End::Call(target) => target != self.next(),
            end => end == End::IndirectCall,
        }
    }
}

impl End {
    fn of(instruction: &Instruction) -> Self {
        use BranchKind::*;
        use Opcode::*;
        let target = || instruction.near_branch_target();
        match instruction.mnemonic() {
            Mnemonic::Jmp => match instruction.code() {
                Jmp_rm16 | Jmp_rm32 | Jmp_rm64 => Self::IndirectJump,
                Jmp_ptr1616 | Jmp_ptr1632 | Jmp_m1616 | Jmp_m1632 | Jmp_m1664 => Self::Far(FarJump),
                _ => Self::Jump(target()),
            },
            Mnemonic::Call => match instruction.code() {
                Call_rel16 | Call_rel32_32 | Call_rel32_64 => Self::Call(target()),
                Call_rm16 | Call_rm32 | Call_rm64 => Self::IndirectCall,
                _ => Self::Far(FarCall),
            },
            Mnemonic::Ret => Self::Return,
            Mnemonic::Retf => Self::Far(FarReturn),
            Mnemonic::Syscall | Mnemonic::Sysenter => Self::Far(BranchKind::Syscall),
            Mnemonic::Sysret | Mnemonic::Sysretq | Mnemonic::Sysexit | Mnemonic::Sysexitq => {
                Self::Far(Sysret)
            }
            Mnemonic::Int | Mnemonic::Int1 | Mnemonic::Int3 => Self::Far(SoftwareInterrupt),
            Mnemonic::Iret | Mnemonic::Iretd | Mnemonic::Iretq | Mnemonic::Uiret => {
                Self::Far(InterruptReturn)
            }
            Mnemonic::Erets | Mnemonic::Eretu | Mnemonic::Rsm => Self::Far(InterruptReturn),
            Mnemonic::Vmlaunch | Mnemonic::Vmresume => Self::Far(VmEntry),
            Mnemonic::Ptwrite => Self::PtWrite,
            Mnemonic::Mov if instruction.op0_register() == iced_x86::Register::CR3 => {
                Self::WritesCr3
            }
            // XBEGIN names its abort handler, but does not branch to it.
            Mnemonic::Xbegin => Self::Plain,
            _ if is_near_branch(instruction) => Self::Conditional(target()),
            _ => Self::Plain,
        }
    }

    /// The kind of branch, if it is one and is taken.
    pub(super) fn kind(self) -> Option<BranchKind> {
        Some(match self {
            Self::Plain | Self::PtWrite | Self::WritesCr3 => return None,
            Self::Conditional(_) => BranchKind::Conditional,
            Self::Jump(_) => BranchKind::Jump,
            Self::Call(_) => BranchKind::Call,
            Self::IndirectJump => BranchKind::IndirectJump,
            Self::IndirectCall => BranchKind::IndirectCall,
            Self::Return => BranchKind::Return,
            Self::Far(kind) => kind,
        })
    }

    /// Whether only the trace can tell its target.
    pub(super) fn is_indirect(self) -> bool {
        matches!(self, Self::IndirectJump | Self::IndirectCall | Self::Return | Self::Far(_))
    }
}

fn is_near_branch(instruction: &Instruction) -> bool {
    use iced_x86::OpKind::*;
    matches!(instruction.op0_kind(), NearBranch16 | NearBranch32 | NearBranch64)
}

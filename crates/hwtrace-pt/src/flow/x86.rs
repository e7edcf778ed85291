//! Decodes x86 instructions, as far as control flow needs.

use hwtrace_flow::{Block, BranchKind, Code, End, InstructionSet};
use iced_x86::{Code as Opcode, DecoderError, DecoderOptions, Instruction, Mnemonic};

use crate::{ErrorKind, ExecMode};

impl InstructionSet for ExecMode {
    type Error = ErrorKind;

    #[inline]
    fn number(self) -> u8 {
        self as u8
    }

    /// In narrower code, targets wrap around.
    fn is_relocatable(self) -> bool {
        self == Self::Bits64
    }

    fn decode(self, code: &(impl Code + ?Sized), start: u64) -> Result<Block, ErrorKind> {
        decode_until(code, start, self, None)
    }
}

/// Decodes up to the first branch, or up to `limit` if an instruction starts there.
pub(super) fn decode_until(
    code: &(impl Code + ?Sized),
    start: u64,
    mode: ExecMode,
    limit: Option<u64>,
) -> Result<Block, ErrorKind> {
    let mut buffer = [0; Block::MAX_BYTES];
    let bytes = code.read_block(start, &mut buffer);
    let mut decoder = iced_x86::Decoder::with_ip(mode.bits(), bytes, start, DecoderOptions::NONE);
    let (mut block, mut instruction) = (Block::new(start), Instruction::default());
    while block.end() == End::Plain && limit != Some(block.next()) {
        decoder.decode_out(&mut instruction);
        match decoder.last_error() {
            DecoderError::None => block.push(instruction.len() as u8, end_of(&instruction)),
            _ if block.next() != start => break,
            DecoderError::NoMoreBytes => return Err(ErrorKind::MissingCode),
            _ => return Err(ErrorKind::BadInstruction),
        }
    }
    Ok(block)
}

fn end_of(instruction: &Instruction) -> End {
    use BranchKind::*;
    use Opcode::*;
    let target = || instruction.near_branch_target();
    match instruction.mnemonic() {
        Mnemonic::Jmp => match instruction.code() {
            Jmp_rm16 | Jmp_rm32 | Jmp_rm64 => End::IndirectJump,
            Jmp_ptr1616 | Jmp_ptr1632 | Jmp_m1616 | Jmp_m1632 | Jmp_m1664 => End::Far(FarJump),
            _ => End::Jump(target()),
        },
        Mnemonic::Call => match instruction.code() {
            Call_rel16 | Call_rel32_32 | Call_rel32_64 => End::Call(target()),
            Call_rm16 | Call_rm32 | Call_rm64 => End::IndirectCall,
            _ => End::Far(FarCall),
        },
        Mnemonic::Ret => End::Return,
        Mnemonic::Retf => End::Far(FarReturn),
        Mnemonic::Syscall | Mnemonic::Sysenter => End::Far(BranchKind::Syscall),
        Mnemonic::Sysret | Mnemonic::Sysretq | Mnemonic::Sysexit | Mnemonic::Sysexitq => {
            End::Far(Sysret)
        }
        Mnemonic::Int | Mnemonic::Int1 | Mnemonic::Int3 => End::Far(SoftwareInterrupt),
        Mnemonic::Iret | Mnemonic::Iretd | Mnemonic::Iretq | Mnemonic::Uiret => {
            End::Far(InterruptReturn)
        }
        Mnemonic::Erets | Mnemonic::Eretu | Mnemonic::Rsm => End::Far(InterruptReturn),
        Mnemonic::Vmlaunch | Mnemonic::Vmresume => End::Far(VmEntry),
        Mnemonic::Ptwrite => End::Instrumentation,
        Mnemonic::Mov if instruction.op0_register() == iced_x86::Register::CR3 => End::AddressSpace,
        // XBEGIN names its abort handler, but does not branch to it.
        Mnemonic::Xbegin => End::Plain,
        _ if is_near_branch(instruction) => End::Conditional(target()),
        _ => End::Plain,
    }
}

fn is_near_branch(instruction: &Instruction) -> bool {
    use iced_x86::OpKind::*;
    matches!(instruction.op0_kind(), NearBranch16 | NearBranch32 | NearBranch64)
}

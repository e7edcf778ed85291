//! Finds the P0 instructions of A64, A32 and T32: those that take an atom.

mod a32;
mod a64;
mod instruction;
mod t32;

use hwtrace_flow::{Block, Code, End, InstructionSet};

use self::instruction::Instruction;
use super::error::ErrorKind;

/// An IT instruction governs up to this many that follow it.
const IT_BLOCK: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Isa {
    A64,
    A32,
    T32,
}

/// An instruction set, as one tracer sees it.
#[derive(Clone, Copy, Debug)]
pub(super) struct TracedIsa {
    pub(super) isa: Isa,
    pub(super) waits_are_p0: bool,
}

impl TracedIsa {
    /// Whether the set with this [number](InstructionSet::number) is T32.
    pub(super) fn is_t32(number: u8) -> bool {
        number / 2 == Isa::T32 as u8
    }

    /// Decodes up to the first P0 instruction, or until `is_enough` says so.
    pub(super) fn decode_until(
        self,
        code: &(impl Code + ?Sized),
        start: u64,
        is_enough: impl Fn(&Block) -> bool,
    ) -> Result<Block, ErrorKind> {
        let (mut buffer, mut block) = ([0; Block::MAX_BYTES], Block::new(start));
        let mut bytes = code.read_block(start, &mut buffer);
        // How many more instructions an IT governs. One before the start may govern the first four.
        let mut it_remaining = 0;
        while block.end() == End::Plain && !is_enough(&block) {
            let (instruction, length) = match self.next(bytes, block.next()) {
                Some((Instruction::Undefined, _)) | None if block.next() != start => break,
                Some((Instruction::Undefined, _)) => return Err(ErrorKind::BadInstruction),
                None => return Err(ErrorKind::MissingCode),
                Some(found) => found,
            };
            let may_be_in_it_block = self.isa == Isa::T32 && block.instructions() < IT_BLOCK;
            match instruction {
                Instruction::Wait if self.waits_are_p0 => {
                    block.push_traced(length, End::Barrier, true)
                }
                Instruction::Barrier => block.push_traced(length, End::Barrier, true),
                Instruction::Branch { end: End::Jump(target), is_conditional }
                    if is_conditional || it_remaining > 0 =>
                {
                    block.push_traced(length, End::Conditional(target), true);
                }
                Instruction::Branch { end, is_conditional } => {
                    block.push_traced(
                        length,
                        end,
                        is_conditional || it_remaining > 0 || may_be_in_it_block,
                    );
                }
                _ => block.push(length, End::Plain),
            }
            it_remaining = if let Instruction::It(count) = instruction {
                count
            } else {
                it_remaining.max(1) - 1
            };
            bytes = &bytes[length.into()..];
        }
        Ok(block)
    }

    fn next(self, bytes: &[u8], address: u64) -> Option<(Instruction, u8)> {
        let word = || bytes.first_chunk().copied().map(u32::from_le_bytes);
        Some(match self.isa {
            Isa::A64 => (a64::classify(word()?, address), 4),
            Isa::A32 => (a32::classify(word()?, address as u32), 4),
            Isa::T32 => match u16::from_le_bytes(*bytes.first_chunk()?) {
                0xe800.. => (t32::classify_wide(word()?.rotate_left(16), address as u32), 4),
                half => (t32::classify_narrow(half, address as u32), 2),
            },
        })
    }
}

impl InstructionSet for TracedIsa {
    type Error = ErrorKind;

    #[inline]
    fn number(self) -> u8 {
        2 * self.isa as u8 + u8::from(self.waits_are_p0)
    }

    /// In AArch32, targets wrap around.
    fn is_relocatable(self) -> bool {
        self.isa == Isa::A64
    }

    fn decode(self, code: &(impl Code + ?Sized), start: u64) -> Result<Block, ErrorKind> {
        self.decode_until(code, start, |_| false)
    }
}

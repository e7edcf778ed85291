//! DWARF expressions, as call frame information uses them.

use gimli::{
    Encoding, EndianSlice, Evaluation, EvaluationResult, EvaluationStorage, Format, Location,
    Piece, Reader, Value,
};
use hwtrace_regs::Width;

use crate::{
    End,
    memory::{Stack, gimli_endian},
};

/// Expressions can jump backward. Real ones take a dozen steps.
const MAX_STEPS: u32 = 256;

struct Inline;

impl<R: Reader> EvaluationStorage<R> for Inline {
    type Stack = [Value; 16];
    type ExpressionStack = [(R, R); 0];
    type Result = [Piece<R>; 1];
}

/// A register's expression starts with the CFA on its stack, and the CFA's own with nothing.
pub(crate) fn evaluate(
    bytes: &[u8],
    cfa: Option<u64>,
    stack: &Stack<'_>,
    register: impl Fn(gimli::Register) -> Result<u64, End>,
) -> Result<u64, End> {
    let encoding =
        Encoding { address_size: stack.width.bytes(), format: Format::Dwarf32, version: 4 };
    let bytes = EndianSlice::new(bytes, gimli_endian(stack.order));
    let mut evaluation = Evaluation::<_, Inline>::new_in(bytes, encoding);
    evaluation.set_max_iterations(MAX_STEPS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.map_err(|_| End::BadTables)? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register: number, .. } => {
                evaluation.resume_with_register(Value::Generic(register(number)?))
            }
            EvaluationResult::RequiresMemory { address, size: size @ (4 | 8), .. } => {
                let width = if size == 4 { Width::Bits32 } else { Width::Bits64 };
                let word = stack.read(address, width).ok_or(End::CopyEnded)?;
                evaluation.resume_with_memory(Value::Generic(word))
            }
            _ => return Err(End::BadTables),
        };
    }
    match evaluation.as_result() {
        [Piece { location: Location::Address { address }, .. }] => Ok(*address),
        _ => Err(End::BadTables),
    }
}

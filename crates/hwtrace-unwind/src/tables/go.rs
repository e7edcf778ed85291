//! Rules from the frame sizes that Go keeps for its own tracebacks.

use hwtrace_regs::Arch;

use crate::{
    End,
    abi::{Abi, CFA},
    rule::{Kind, Rule, Value},
};

/// What Go's `.gopclntab` says of a function's frame at one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GoFrame {
    /// The stack pointer is this many bytes below where it was at the function's entry.
    Called(u32),
    /// The same, in a function whose call a signal handler made up, such as `asyncPreempt`.
    Injected(u32),
    /// The function is the outermost of its stack.
    Top,
    /// The function may have moved to another stack.
    WritesSp,
}

pub(crate) fn rule(frame: GoFrame, abi: &Abi) -> Result<Rule, End> {
    let (kind, size) = match frame {
        GoFrame::Called(size) => (Kind::Call, size),
        GoFrame::Injected(size) => (Kind::Signal, size),
        GoFrame::Top => return Err(End::Root),
        GoFrame::WritesSp => return Err(End::NoTables),
    };
    let (size, word) = (i32::try_from(size).map_err(|_| End::BadTables)?, abi.word());
    let cfa = Value::Sum(abi.sp, size);
    let Some(link) = abi.link else {
        let mut rule = Rule::new(kind, cfa.plus(word), Value::Load(CFA, -word));
        rule.keeps_others = true;
        let has_record = abi.arch == Arch::X86_64 && size > 0;
        return Ok(rule.restoring(has_record.then_some((abi.fp, Value::Load(CFA, -2 * word)))));
    };
    // The link register is saved at the bottom of a frame, by the step that makes the frame.
    let return_address = if size == 0 { Value::Sum(link, 0) } else { Value::Load(CFA, -size) };
    let mut rule = Rule::new(kind, cfa, return_address);
    rule.keeps_others = true;
    if kind == Kind::Call {
        rule.return_column = Some(link);
        return Ok(rule);
    }
    // The handler pushed the least frame there is, to hold the interrupted link register.
    let least = match abi.arch {
        Arch::Aarch64 => 16,
        Arch::PowerPc64 => 32,
        _ => word,
    };
    rule.sp = Value::Sum(CFA, least);
    Ok(rule.restoring([(link, Value::Load(CFA, 0))]))
}

//! How to get from a frame to its caller, whichever source said so.

use arrayvec::ArrayVec;

use crate::{
    End,
    abi::{CFA, COLUMNS, Column},
};

/// Room for a rule's expressions. A signal frame with one for each register needs about half.
const EXPRESSION_BYTES: usize = 192;

/// A value in terms of a frame's registers and the stack.
///
/// `Sum`, `Load`, `Computed` and `LoadComputed` are DWARF's rules val_offset, offset, val_expression
/// and expression. The first two may count from any register here, and not only from the CFA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Unknown,
    Constant(i32),
    Sum(Column, i32),
    /// The word at a sum.
    Load(Column, i32),
    Computed(Span),
    /// The word at a computed address.
    LoadComputed(Span),
}

impl Value {
    pub(crate) fn plus(self, amount: i32) -> Self {
        let sum = match self {
            _ if amount == 0 => Some(self),
            Self::Constant(value) => value.checked_add(amount).map(Self::Constant),
            Self::Sum(base, offset) => offset.checked_add(amount).map(|it| Self::Sum(base, it)),
            _ => None,
        };
        sum.unwrap_or(Self::Unknown)
    }

    /// The word that this points to.
    pub(crate) fn loaded(self) -> Self {
        match self {
            Self::Sum(base, offset) => Self::Load(base, offset),
            _ => Self::Unknown,
        }
    }
}

/// Where a DWARF expression lies among a rule's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    start: u8,
    end: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Call,
    /// The frame is a signal's, and leads to a function that was interrupted.
    Signal,
    /// The frame pointer is followed. Should that fail, the stack ends for this reason.
    Guess(End),
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub(crate) kind: Kind,
    /// The other values may count from it.
    pub(crate) cfa: Value,
    pub(crate) sp: Value,
    pub(crate) return_address: Value,
    /// The register that the call overwrote, whose earlier value is lost.
    pub(crate) return_column: Option<Column>,
    pub(crate) restored: ArrayVec<(Column, Value), COLUMNS>,
    /// Whether the registers that are not restored are the same in the caller, or unknown.
    pub(crate) keeps_others: bool,
    expressions: ArrayVec<u8, EXPRESSION_BYTES>,
}

impl Rule {
    /// A rule by which the caller's stack pointer is the CFA, and nothing else is known of it.
    pub(crate) fn new(kind: Kind, cfa: Value, return_address: Value) -> Self {
        Self {
            kind,
            cfa,
            sp: Value::Sum(CFA, 0),
            return_address,
            return_column: None,
            restored: ArrayVec::new(),
            keeps_others: false,
            expressions: ArrayVec::new(),
        }
    }

    /// Each column may be given once.
    pub(crate) fn restoring(mut self, values: impl IntoIterator<Item = (Column, Value)>) -> Self {
        self.restored.extend(values);
        self
    }

    /// The caller's value of a register other than the stack pointer.
    pub(crate) fn value_of(&self, column: Column) -> Value {
        match self.restored.iter().find(|it| it.0 == column) {
            Some(&(_, value)) => value,
            None if self.keeps_others => Value::Sum(column, 0),
            None => Value::Unknown,
        }
    }

    /// Copies an expression, so that a cached rule borrows nothing.
    pub(crate) fn keep(&mut self, expression: &[u8]) -> Option<Span> {
        let start = self.expressions.len() as u8;
        self.expressions.try_extend_from_slice(expression).ok()?;
        Some(Span { start, end: self.expressions.len() as u8 })
    }

    pub(crate) fn expression(&self, span: Span) -> &[u8] {
        &self.expressions[span.start.into()..span.end.into()]
    }
}

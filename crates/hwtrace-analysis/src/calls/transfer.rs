//! What a branch does to a stack, as far as the branch alone tells.

use hwtrace::pt::BranchKind;
use hwtrace::{Address, EdgeCount, Location, Recording};

use super::code;

/// Code that the compiler shares among functions to guard against speculation.
const THUNKS: [&str; 7] = [
    "__x86_indirect_",
    "__x86_return_thunk",
    "__llvm_retpoline_",
    "__llvm_external_retpoline_",
    "its_return_thunk",
    "retbleed_return_thunk",
    "srso_",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Transfer {
    /// It stays in its frame.
    #[default]
    Local,
    Call,
    /// A call to the middle of its own function, which is no call of that function.
    LocalCall,
    /// An interrupt or a system call, or any other way out of the traced code.
    Trap,
    Return,
    /// A jump to another function's start.
    TailCall,
    /// A jump to a thunk or a cold part, which runs on behalf of the function that it came from.
    ToPart,
    /// Any other jump to another function.
    Jump,
    IndirectJump,
    /// A jump or return that comes with another stack pointer.
    Switch,
    /// A return from the kernel or an interrupt, or a start of tracing.
    Resume,
}

/// One end of a branch.
#[derive(Clone, Copy)]
pub(super) struct End<'r> {
    pub(super) address: Address,
    pub(super) location: Option<Location<'r>>,
}

impl<'r> End<'r> {
    pub(super) fn at(recording: &'r Recording<'r>, address: Option<Address>) -> Option<Self> {
        address.map(|address| Self { address, location: recording.locate(address) })
    }

    fn offset(&self) -> Option<u64> {
        self.location?.offset()
    }

    pub(super) fn name(&self) -> &'r str {
        self.location.and_then(|it| it.symbol()).map_or("", |symbol| symbol.name())
    }

    pub(super) fn is_start(&self) -> bool {
        self.offset() == Some(0)
    }

    fn is_part(&self) -> bool {
        let name = self.location.and_then(|it| it.symbol()).map_or("", |it| it.raw_name());
        name.split('.').skip(1).any(|suffix| suffix == "cold")
            || THUNKS.iter().any(|thunk| name.starts_with(thunk))
    }

    /// Whether both lie in one symbol, or in one binary's unnamed code.
    fn is_in_same_function(&self, other: &Self) -> bool {
        let key = |end: &Self| {
            let start = end.offset().map(|offset| end.address.value().wrapping_sub(offset));
            (end.location.map(|it| it.file().id()), start)
        };
        key(self) == key(other)
    }
}

impl Transfer {
    pub(super) fn of(
        recording: &Recording<'_>,
        kind: BranchKind,
        from: Option<End<'_>>,
        to: Option<End<'_>>,
    ) -> Self {
        use BranchKind::*;
        let (from, to) = match (kind, from, to) {
            (TraceStart | Sysret | InterruptReturn, ..) | (_, None, _) => return Self::Resume,
            (Return | FarReturn, _, None) => return Self::Return,
            (_, _, None) => return Self::Trap,
            (_, Some(from), Some(to)) => (from, to),
        };
        let is_local = from.is_in_same_function(&to);
        let is_switch = || {
            from.offset().is_some_and(|it| code::loads_stack_pointer(recording, from.address, it))
        };
        let jump = |to_middle| {
            if is_local {
                Self::Local
            } else if to.is_part() {
                Self::ToPart
            } else if to.is_start() {
                Self::TailCall
            } else {
                to_middle
            }
        };
        match kind {
            Call if !to.is_start() && code::never_returns(recording, from.address, to.address) => {
                jump(Self::Jump)
            }
            Call if is_local && to.offset() > Some(0) => Self::LocalCall,
            Call | IndirectCall | FarCall => Self::Call,
            Conditional | Jump => jump(Self::Jump),
            IndirectJump | FarJump if !is_local && is_switch() => Self::Switch,
            IndirectJump | FarJump | Abort => jump(Self::IndirectJump),
            Return if code::returns_to_register(recording, from.address) => {
                if to.is_start() {
                    Self::TailCall
                } else {
                    jump(Self::IndirectJump)
                }
            }
            Return | FarReturn if to.is_start() && is_switch() => Self::Switch,
            Return | FarReturn => Self::Return,
            _ => Self::Trap,
        }
    }
}

/// Whether an edge begins a call of the function at its target.
///
/// A call instruction does, and so does a tail call, or a jump out of a PLT or a retpoline. The
/// calls that a retpoline makes within itself do not.
pub fn is_call(recording: &Recording<'_>, edge: &EdgeCount) -> bool {
    let Some((kind, to)) = edge.kind().zip(End::at(recording, edge.target())) else { return false };
    if !kind.is_call() && !to.is_start() {
        return false;
    }
    let transfer = Transfer::of(recording, kind, End::at(recording, edge.ip()), Some(to));
    matches!(transfer, Transfer::Call | Transfer::TailCall | Transfer::Switch | Transfer::Return)
}

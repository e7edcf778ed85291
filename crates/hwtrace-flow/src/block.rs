use crate::edge::Extent;
use crate::{BranchKind, Code, Edge};

/// A way to read code as instructions, such as 64-bit x86.
pub trait InstructionSet: Copy {
    /// Why there is no block at an address.
    type Error;

    /// A number below 8 that tells it from the other sets of its architecture.
    fn number(self) -> u8;

    /// Whether its branches' targets move with the code.
    fn is_relocatable(self) -> bool;

    /// Decodes up to the first branch, from at most [`Block::MAX_BYTES`] bytes.
    fn decode(self, code: &(impl Code + ?Sized), start: u64) -> Result<Block, Self::Error>;
}

/// Instructions that run one after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub(crate) start: u64,
    pub(crate) extent: Extent,
    pub(crate) end: End,
    /// Whether the trace has an outcome for its end even if that is no conditional branch.
    pub(crate) is_traced: bool,
    is_conditional: bool,
}

/// What a block's last instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum End {
    /// Nothing of note: the block is full, or what follows cannot be decoded.
    Plain,
    /// It writes a value into the trace.
    Instrumentation,
    /// It changes the address space.
    AddressSpace,
    /// It is no branch, but is traced as one.
    Barrier,
    /// It may branch to this address.
    Conditional(u64),
    /// It jumps to this address.
    Jump(u64),
    /// It calls this address.
    Call(u64),
    /// It calls this address, in the architecture's other instruction set.
    CallExchange(u64),
    /// It jumps through a register or memory.
    IndirectJump,
    /// It calls through a register or memory.
    IndirectCall,
    /// It returns from a call.
    Return,
    /// It branches in a way that may change the privilege level or the instruction set.
    Far(BranchKind),
}

impl Block {
    /// The most bytes that a block spans.
    pub const MAX_BYTES: usize = 128;

    /// A block that has no instructions yet.
    #[inline]
    pub fn new(start: u64) -> Self {
        let (extent, is_traced, is_conditional) = Default::default();
        Self { start, extent, end: End::Plain, is_traced, is_conditional }
    }

    /// Adds an instruction of this many bytes.
    #[inline]
    pub fn push(&mut self, bytes: u8, end: End) {
        let Extent { instructions, length: last, .. } = self.extent;
        self.extent = Extent { instructions: instructions + 1, last, length: last + bytes };
        (self.end, self.is_conditional) = (end, matches!(end, End::Conditional(_)));
    }

    /// Adds a last instruction for which the trace always tells whether it was taken, as Arm's does.
    ///
    /// If it `is_conditional`, it may be passed over whatever its kind.
    #[inline]
    pub fn push_traced(&mut self, bytes: u8, end: End, is_conditional: bool) {
        self.push(bytes, end);
        (self.is_traced, self.is_conditional) = (true, is_conditional);
    }

    /// How many instructions it has.
    #[inline]
    pub fn instructions(&self) -> u32 {
        self.extent.instructions.into()
    }

    /// Whether its branch may be passed over.
    #[inline]
    pub fn is_conditional(&self) -> bool {
        self.is_conditional
    }

    /// The address of its first instruction.
    #[inline]
    pub fn start(&self) -> u64 {
        self.start
    }

    /// The address of its last instruction.
    #[inline]
    pub fn last(&self) -> u64 {
        self.start.wrapping_add(self.extent.last.into())
    }

    /// The address after it.
    #[inline]
    pub fn next(&self) -> u64 {
        self.start.wrapping_add(self.extent.length.into())
    }

    /// What its last instruction does.
    #[inline]
    pub fn end(&self) -> End {
        self.end
    }

    /// Whether an address lies in one of its instructions.
    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.extent.length.into()
    }

    /// The edge by which it takes its branch.
    #[inline]
    pub fn taken(&self, target: Option<u64>) -> Edge {
        Edge::new(self.start, self.extent, self.end.kind(), target)
    }

    /// The edge to the next instruction.
    #[inline]
    pub fn fall_through(&self) -> Edge {
        let is_not_taken = self.is_conditional && self.end != End::Barrier;
        Edge { is_not_taken, ..Edge::new(self.start, self.extent, None, Some(self.next())) }
    }

    /// The edge by which something other than a branch of its own ends it, such as an interrupt.
    #[inline]
    pub fn left_by(&self, kind: BranchKind, target: Option<u64>) -> Edge {
        Edge::new(self.start, self.extent, Some(kind), target)
    }

    /// The same instructions at another address.
    pub(crate) fn moved_to(self, start: u64) -> Self {
        let moved = |target: u64| target.wrapping_add(start.wrapping_sub(self.start));
        let end = match self.end {
            End::Conditional(target) => End::Conditional(moved(target)),
            End::Jump(target) => End::Jump(moved(target)),
            End::Call(target) => End::Call(moved(target)),
            End::CallExchange(target) => End::CallExchange(moved(target)),
            end => end,
        };
        Self { start, end, ..self }
    }
}

impl End {
    /// The kind of branch, if it is one and is taken.
    #[inline]
    pub fn kind(self) -> Option<BranchKind> {
        Some(match self {
            Self::Plain | Self::Instrumentation | Self::AddressSpace | Self::Barrier => {
                return None;
            }
            Self::Conditional(_) => BranchKind::Conditional,
            Self::Jump(_) => BranchKind::Jump,
            Self::Call(_) | Self::CallExchange(_) => BranchKind::Call,
            Self::IndirectJump => BranchKind::IndirectJump,
            Self::IndirectCall => BranchKind::IndirectCall,
            Self::Return => BranchKind::Return,
            Self::Far(kind) => kind,
        })
    }

    /// The branch's target, if the code tells it.
    #[inline]
    pub fn target(self) -> Option<u64> {
        match self {
            Self::Conditional(target)
            | Self::Jump(target)
            | Self::Call(target)
            | Self::CallExchange(target) => Some(target),
            _ => None,
        }
    }

    /// Whether only the trace can tell its target.
    #[inline]
    pub fn is_indirect(self) -> bool {
        matches!(self, Self::IndirectJump | Self::IndirectCall | Self::Return | Self::Far(_))
    }
}

//! What a row shows of the flow of control.

use hwtrace::regs::Arch;
use hwtrace::symbols::{Binary, LinkAddress};

/// Something that happened, at addresses of type `A`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Transfer<A> {
    Taken(A, A),
    /// A branch to code that was not traced.
    Left(A),
    /// A conditional branch of A64, which is all that SPE samples.
    NotTaken(A),
    /// From a branch's target to the next branch.
    Run(A, A, Entry<A>),
    /// From this many bytes before a branch of A64, to that branch.
    RunTo(A, u32),
    Sampled(A),
}

impl<A> Transfer<A> {
    /// Where it began.
    pub(super) fn origin(self) -> A {
        let (Self::Taken(origin, _)
        | Self::Left(origin)
        | Self::NotTaken(origin)
        | Self::Run(origin, ..)
        | Self::RunTo(origin, _)
        | Self::Sampled(origin)) = self;
        origin
    }

    #[inline]
    pub(super) fn map<B>(self, mut map: impl FnMut(A) -> B) -> Transfer<B> {
        match self {
            Self::Taken(from, to) => Transfer::Taken(map(from), map(to)),
            Self::Left(ip) => Transfer::Left(map(ip)),
            Self::NotTaken(ip) => Transfer::NotTaken(map(ip)),
            Self::Run(start, end, entry) => {
                Transfer::Run(map(start), map(end), entry.map(|ip| Some(map(ip))))
            }
            Self::RunTo(end, bytes) => Transfer::RunTo(map(end), bytes),
            Self::Sampled(ip) => Transfer::Sampled(map(ip)),
        }
    }
}

/// How control came to a run. BOLT must know, to count the edge from a call to what follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Entry<A> {
    Return,
    /// By a jump or a call.
    Jump,
    /// By a branch of unknown kind, at this address.
    From(A),
    /// From code of which nothing is known.
    Outside,
    /// By some branch of A64.
    Unknown,
}

impl<A> Entry<A> {
    /// A branch that `locate` cannot place came from outside.
    pub(super) fn map<B>(self, locate: impl FnOnce(A) -> Option<B>) -> Entry<B> {
        match self {
            Self::Return => Entry::Return,
            Self::Jump => Entry::Jump,
            Self::From(ip) => locate(ip).map_or(Entry::Outside, Entry::From),
            Self::Outside => Entry::Outside,
            Self::Unknown => Entry::Unknown,
        }
    }
}

impl Entry<u64> {
    /// Whether a run that starts here follows a return.
    pub(super) fn is_return(self, start: u64, binary: &Binary) -> bool {
        let symbol = |address| binary.symbol(LinkAddress(address));
        let code = |address| binary.code(LinkAddress(address)).unwrap_or_default();
        let word = |address| code(address).first_chunk().map_or(0, |&it| u32::from_le_bytes(it));
        let is_midway = || symbol(start).is_none_or(|it| it.address().0 != start);
        match self {
            Self::Return => true,
            Self::Jump => false,
            Self::Outside => is_midway(),
            Self::From(ip) if code(ip).is_empty() => symbol(ip) != symbol(start) && is_midway(),
            Self::From(ip) => match binary.arch() {
                // RET, perhaps after a REP or BND prefix.
                Some(Arch::X86 | Arch::X86_64) => {
                    matches!(code(ip), [0xc2 | 0xc3, ..] | [0xf2 | 0xf3, 0xc2 | 0xc3, ..])
                }
                // RET, RETAA or RETAB.
                Some(Arch::Aarch64) => word(ip) & 0xffff_f000 == 0xd65f_0000,
                _ => symbol(ip) != symbol(start) && is_midway(),
            },
            // BL, or BLR with or without authentication.
            Self::Unknown => {
                let before = word(start.wrapping_sub(4));
                is_midway() && (before >> 26 == 0x25 || before & 0xfeff_f000 == 0xd63f_0000)
            }
        }
    }
}

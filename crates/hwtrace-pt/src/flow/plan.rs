//! The rules that match a block of code with the next cue. They decide, and change nothing.

use super::block::{Block, End};
use super::edge::Extent;
use super::reader::{Cue, Jolt, Notice};
use super::{Code, Decoder, Edge};
use crate::{BranchKind, Errata, ErrorKind};

#[derive(Clone, Copy, Debug)]
pub(super) enum Move {
    /// Nothing can be known without the next packet.
    Read,
    /// Go along an edge out of the block, or out of its first part.
    Pass(Edge, Uses),
    /// The cue happened just here.
    Arrive,
    Fail(ErrorKind, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Uses {
    Nothing,
    Outcome,
    Cue,
}

impl Decoder {
    /// The move that needs no code, if there is one.
    pub(super) fn plan_ahead(&self) -> Option<Move> {
        Some(match self.cue {
            Some(Cue::Overflow) => Move::Fail(ErrorKind::Overflow, self.ip),
            Some(Cue::Bad) => Move::Fail(ErrorKind::BadPacket, self.ip),
            _ if !self.outcomes.is_empty() => return None,
            None => Move::Read,
            Some(Cue::Located { what: Notice::PtWrite(_), .. }) => return None,
            Some(Cue::Located { at, .. } | Cue::Sync { at: Some(at), .. } | Cue::Enable(at))
                if at == self.ip =>
            {
                Move::Arrive
            }
            Some(Cue::Sync { at: None, .. } | Cue::Halt) => Move::Arrive,
            Some(Cue::Enable(_) | Cue::Recovery(_)) => Move::Fail(ErrorKind::Mismatch, self.ip),
            _ => return None,
        })
    }

    /// The move where the code at the walk's address cannot be decoded, as before a page fault.
    pub(super) fn plan_blind(&self, fault: ErrorKind) -> Move {
        match self.cue {
            Some(Cue::Asynchronous(at, jolt)) if at == self.ip => {
                self.interrupt(at, Extent::default(), jolt)
            }
            _ => Move::Fail(fault, self.ip),
        }
    }

    pub(super) fn plan(&self, block: &Block, code: &(impl Code + ?Sized)) -> Move {
        let pass = |is_taken: bool, target: u64, uses: Uses| {
            let kind = block.end.kind().filter(|_| is_taken);
            let edge = Edge::new(block.start, block.extent, kind, Some(target));
            Move::Pass(Edge { is_free: uses == Uses::Nothing, ..edge }, uses)
        };
        let mismatch = Move::Fail(ErrorKind::Mismatch, block.last());
        let outcome = self.outcomes.peek();
        if let Some(cue) = self.cue.filter(|_| outcome.is_none())
            && let Some(found) = self.seek(block, cue, code)
        {
            return found;
        }
        match (block.end, outcome, self.cue) {
            (End::Plain | End::PtWrite | End::WritesCr3, ..) => {
                pass(false, block.next(), Uses::Nothing)
            }
            (End::Jump(target) | End::Call(target), ..) => pass(true, target, Uses::Nothing),
            (End::Conditional(target), Some(true), _) => pass(true, target, Uses::Outcome),
            (End::Conditional(_), Some(false), _) => pass(false, block.next(), Uses::Outcome),
            (End::Return, Some(is_taken), _) if !self.config.spells_out_returns => {
                match self.returns.top() {
                    Some(target) if is_taken => pass(true, target, Uses::Outcome),
                    None if is_taken => Move::Fail(ErrorKind::UnknownReturn, block.last()),
                    _ => mismatch,
                }
            }
            // While outcomes remain, this TIP is a deferred one: it came after their packet.
            (end, _, Some(Cue::Target(Some(target)))) if end.is_indirect() => {
                pass(true, target, Uses::Cue)
            }
            (_, _, None) => Move::Read,
            (_, None, Some(Cue::Asynchronous(at, jolt)))
                if jolt.is_abort && self.config.errata.contains(Errata::BDM64) =>
            {
                self.interrupt(at, Extent::default(), jolt)
            }
            _ => mismatch,
        }
    }

    /// The move for a cue that belongs to this block, other than as its ordinary branch.
    fn seek(&self, block: &Block, cue: Cue, code: &(impl Code + ?Sized)) -> Option<Move> {
        let whole = |kind, target| Edge::new(block.start, block.extent, kind, target);
        match cue {
            Cue::Disable(target) => {
                let kind = self.stopping_branch(block, target, code)?;
                let target = match block.end {
                    End::Jump(direct) | End::Call(direct) => Some(direct),
                    _ => target,
                };
                Some(Move::Pass(Edge { stops: true, ..whole(Some(kind), target) }, Uses::Cue))
            }
            Cue::PtWrite(_) if block.end == End::PtWrite => {
                Some(Move::Pass(whole(None, Some(block.next())), Uses::Cue))
            }
            Cue::Located { at, what: Notice::PtWrite(_) }
                if block.end == End::PtWrite && at == block.last() =>
            {
                Some(Move::Pass(whole(None, Some(block.next())), Uses::Cue))
            }
            Cue::Located { what: Notice::PtWrite(_), .. } => None,
            Cue::Asynchronous(at, Jolt { target, stops: true, .. })
                if self.config.errata.contains(Errata::SKD022)
                    && (block.end, block.last()) == (End::Far(BranchKind::VmEntry), at) =>
            {
                Some(Move::Pass(Edge { stops: true, ..whole(block.end.kind(), target) }, Uses::Cue))
            }
            Cue::Asynchronous(at, _) | Cue::Located { at, .. } | Cue::Sync { at: Some(at), .. }
                if block.contains(at) =>
            {
                let part = Block::decode(code, block.start, self.context.mode, Some(at));
                Some(match (part, cue) {
                    (Ok(part), Cue::Asynchronous(_, jolt)) if part.next() == at => {
                        self.interrupt(part.start, part.extent, jolt)
                    }
                    (Ok(part), _) if part.next() == at => Move::Pass(
                        Edge::new(part.start, part.extent, None, Some(at)),
                        Uses::Nothing,
                    ),
                    _ => Move::Fail(ErrorKind::Mismatch, at),
                })
            }
            _ => None,
        }
    }

    /// The kind of the block's last instruction, if that is what stopped tracing.
    fn stopping_branch(
        &self,
        block: &Block,
        target: Option<u64>,
        code: &(impl Code + ?Sized),
    ) -> Option<BranchKind> {
        let stops = match (block.end, target) {
            (End::WritesCr3, None) => {
                return self.config.filters_cr3.then_some(BranchKind::AddressSpace);
            }
            (End::Jump(direct) | End::Call(direct), None) => !code.is_traced(direct),
            (End::Jump(direct) | End::Call(direct), Some(target)) => direct == target,
            (End::Conditional(direct), Some(target)) => [direct, block.next()].contains(&target),
            _ => true,
        };
        block.end.kind().filter(|_| stops)
    }

    /// The asynchronous branch that came after these instructions.
    fn interrupt(&self, start: u64, extent: Extent, jolt: Jolt) -> Move {
        let Jolt { target, stops, is_abort } = jolt;
        let kind = match (self.context.is_guest, self.reader.context.is_guest) {
            _ if is_abort => BranchKind::Abort,
            (true, false) => BranchKind::VmExit,
            _ => BranchKind::Interrupt,
        };
        let edge = Edge::new(start, extent, Some(kind), target);
        Move::Pass(Edge { stops: stops || target.is_none(), ..edge }, Uses::Cue)
    }
}

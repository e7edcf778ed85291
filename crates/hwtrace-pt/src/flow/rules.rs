//! The rules that match a block of code with the next packet. They decide, and change nothing.
//!
//! See the SDM, "Direct Transfer COFI" and "Indirect Transfer COFI".

use hwtrace_flow::{Block, BranchKind, Code, Edge, End, Graph};

use super::reader::{AsyncBranch, Binding, FlowPacket};
use super::state::State;
use super::x86;
use crate::{Errata, ErrorKind};

#[derive(Clone, Copy, Debug)]
pub(super) enum Move {
    /// Nothing can be known without the next packet.
    Read,
    /// Go along an edge out of the block, or out of its first part.
    TakeEdge(Edge, Uses),
    /// The packet happened just here.
    ApplyPacket,
    Fail(ErrorKind, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Uses {
    Nothing,
    Outcome,
    Packet,
}

impl State {
    /// The move that needs no code, if there is one.
    pub(super) fn move_without_code(&self) -> Option<Move> {
        use FlowPacket::*;
        Some(match self.packet {
            Some(Ovf) => Move::Fail(ErrorKind::Overflow, self.ip),
            Some(Bad) => Move::Fail(ErrorKind::BadPacket, self.ip),
            _ if !self.outcomes.is_empty() => return None,
            None => Move::Read,
            Some(Fup { what: Binding::PtWrite(_), .. }) => return None,
            Some(Fup { at, .. } | Psb { at: Some(at), .. } | TipPge(at)) if at == self.ip => {
                Move::ApplyPacket
            }
            Some(Psb { at: None, .. } | TraceStop) => Move::ApplyPacket,
            Some(TipPge(_) | FupAfterOvf(_)) => Move::Fail(ErrorKind::Mismatch, self.ip),
            _ => return None,
        })
    }

    /// The move where the code at the walk's address cannot be decoded, as before a page fault.
    pub(super) fn move_at_bad_code(&self, fault: ErrorKind) -> Move {
        match self.packet {
            Some(FlowPacket::Asynchronous(at, branch)) if at == self.ip => {
                self.interrupt(&Block::new(at), branch)
            }
            _ => Move::Fail(fault, self.ip),
        }
    }

    pub(super) fn next_move(&self, graph: &Graph, code: &(impl Code + ?Sized)) -> Move {
        let block = graph.block(self.block);
        let take = |target: u64, uses: Uses| Move::TakeEdge(block.taken(Some(target)), uses);
        let mismatch = Move::Fail(ErrorKind::Mismatch, block.last());
        let outcome = self.outcomes.peek();
        if let Some(packet) = self.packet.filter(|_| outcome.is_none())
            && let Some(found) = self.move_for_event(block, packet, code)
        {
            return found;
        }
        match (block.end(), outcome, self.packet) {
            (End::Plain | End::Instrumentation | End::AddressSpace, ..) => {
                Move::TakeEdge(block.fall_through(), Uses::Nothing)
            }
            (End::Jump(target) | End::Call(target), ..) => take(target, Uses::Nothing),
            (End::Conditional(target), Some(true), _) => take(target, Uses::Outcome),
            (End::Conditional(_), Some(false), _) => {
                Move::TakeEdge(block.fall_through(), Uses::Outcome)
            }
            // SDM, "Indirect Transfer Compression for Returns (RET)".
            (End::Return, Some(is_taken), _) if !self.config.disables_ret_compression => {
                let call = self.returns.top();
                if !is_taken {
                    mismatch
                } else if call.is_some() {
                    take(graph.block(call).next(), Uses::Outcome)
                } else {
                    Move::Fail(ErrorKind::UnknownReturn, block.last())
                }
            }
            // While outcomes remain, this TIP came after their packet (SDM, "Deferred TIPs").
            (end, _, Some(FlowPacket::Tip(Some(target)))) if end.is_indirect() => {
                take(target, Uses::Packet)
            }
            (_, _, None) => Move::Read,
            (_, None, Some(FlowPacket::Asynchronous(at, branch)))
                if branch.is_abort && self.config.errata.contains(Errata::BDM64) =>
            {
                self.interrupt(&Block::new(at), branch)
            }
            _ => mismatch,
        }
    }

    /// The move for a packet that belongs to this block, other than as its ordinary branch.
    fn move_for_event(
        &self,
        block: &Block,
        packet: FlowPacket,
        code: &(impl Code + ?Sized),
    ) -> Option<Move> {
        use FlowPacket::*;
        let is_ptwrite = block.end() == End::Instrumentation;
        match packet {
            TipPgd(target) => {
                let kind = self.stopping_branch(block, target, code)?;
                let target = match block.end() {
                    End::Jump(direct) | End::Call(direct) => Some(direct),
                    _ => target,
                };
                Some(Move::TakeEdge(block.left_by(kind, target).stopping(true), Uses::Packet))
            }
            PtWrite(_) if is_ptwrite => Some(Move::TakeEdge(block.fall_through(), Uses::Packet)),
            Fup { at, what: Binding::PtWrite(_) } => (is_ptwrite && at == block.last())
                .then(|| Move::TakeEdge(block.fall_through(), Uses::Packet)),
            Asynchronous(at, AsyncBranch { target, stops: true, .. })
                if self.config.errata.contains(Errata::SKD022)
                    && (block.end(), block.last()) == (End::Far(BranchKind::VmEntry), at) =>
            {
                Some(Move::TakeEdge(block.taken(target).stopping(true), Uses::Packet))
            }
            Asynchronous(at, _) | Fup { at, .. } | Psb { at: Some(at), .. }
                if block.contains(at) =>
            {
                let part = x86::decode_until(code, block.start(), self.context.mode, Some(at));
                Some(match (part.ok().filter(|part| part.next() == at), packet) {
                    (Some(part), Asynchronous(_, branch)) => self.interrupt(&part, branch),
                    (Some(part), _) => Move::TakeEdge(part.fall_through(), Uses::Nothing),
                    (None, _) => Move::Fail(ErrorKind::Mismatch, at),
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
        let stops = match (block.end(), target) {
            (End::AddressSpace, None) => {
                return self.config.filters_cr3.then_some(BranchKind::AddressSpace);
            }
            (End::Jump(direct) | End::Call(direct), None) => !code.is_traced(direct),
            (End::Jump(direct) | End::Call(direct), Some(target)) => direct == target,
            (End::Conditional(direct), Some(target)) => [direct, block.next()].contains(&target),
            _ => true,
        };
        block.end().kind().filter(|_| stops)
    }

    /// The asynchronous branch that came after these instructions.
    fn interrupt(&self, before: &Block, branch: AsyncBranch) -> Move {
        let AsyncBranch { target, stops, is_abort } = branch;
        let kind = if is_abort {
            BranchKind::Abort
        } else if self.context.is_guest && !self.reader.context.is_guest {
            BranchKind::VmExit
        } else {
            BranchKind::Interrupt
        };
        Move::TakeEdge(
            before.left_by(kind, target).stopping(stops || target.is_none()),
            Uses::Packet,
        )
    }
}

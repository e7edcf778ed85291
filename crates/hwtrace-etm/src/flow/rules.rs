//! What each P0 element does, one block at a time (Arm ARM, "Stage 3, analysis").

use hwtrace_flow::{Block, BranchKind, Cache, Code, Edge, End, Exit};

use super::element::Kind;
use super::error::ErrorKind;
use super::event::Event;
use super::queue::{Lookahead, Queue, Stop};
use super::state::{State, in_context, in_isa_of};
use crate::{Address, Atoms, Context, Exception};

/// The edge that was an event, if one was, and what is left of the element.
pub(super) type Outcome = Result<(Option<Event>, Option<Kind>), ErrorKind>;

/// One step from a known place.
pub(super) struct Step<'a, C: ?Sized> {
    pub(super) state: &'a mut State,
    pub(super) queue: &'a Queue,
    pub(super) cache: &'a mut Cache,
    pub(super) code: &'a C,
    pub(super) ip: Address,
    pub(super) context: Context,
}

impl<C: Code + ?Sized> Step<'_, C> {
    pub(super) fn take(&mut self, kind: Kind) -> Outcome {
        match kind {
            Kind::Atoms(atoms) => self.atom(atoms),
            Kind::Exception(number, address) => self.exception(number, address),
            Kind::SourceAddress(address) => self.source_address(address),
            Kind::Q(Some(count)) => self.q(count),
            _ => Err(ErrorKind::UnknownPath),
        }
    }

    pub(super) fn block(&mut self) -> Result<Block, ErrorKind> {
        if !self.state.block.is_some() {
            let set = self.state.set(self.ip, self.context);
            self.state.block = self.cache.block_at(self.code, self.ip.value(), set)?;
        }
        Ok(*self.cache.graph().block(self.state.block))
    }

    /// The first instructions of the block.
    fn part(&self, is_enough: impl Fn(&Block) -> bool) -> Result<Block, ErrorKind> {
        self.state.set(self.ip, self.context).decode_until(self.code, self.ip.value(), is_enough)
    }

    fn lookahead(&self) -> Lookahead {
        let lookahead = self.queue.lookahead(self.context);
        Lookahead {
            target: lookahead.target.map(|target| in_context(target, lookahead.context)),
            ..lookahead
        }
    }

    fn atom(&mut self, atoms: Atoms) -> Outcome {
        let (block, rest) = (self.block()?, Atoms { marked: atoms.marked >> 1 });
        if block.end() == End::Plain {
            return self.fall_through(&block, Kind::Atoms(atoms));
        }
        let lookahead =
            if rest.is_empty() { self.lookahead() } else { Lookahead::none(self.context) };
        let event = self.branch(&block, atoms.marked & 1 == 1, lookahead)?;
        Ok((event, (!rest.is_empty()).then_some(Kind::Atoms(rest))))
    }

    fn source_address(&mut self, address: Address) -> Outcome {
        let (block, source) = (self.block()?, in_context(address, self.context).value());
        if block.last() < source {
            self.fall_through(&block, Kind::SourceAddress(address))
        } else if block.last() == source && block.end() != End::Plain {
            Ok((self.branch(&block, true, self.lookahead())?, None))
        } else {
            Err(ErrorKind::Mismatch)
        }
    }

    /// Instructions ran up to the preferred return address, and none of them took an atom.
    fn exception(&mut self, number: u16, address: Option<Address>) -> Outcome {
        let end = address.map_or(self.ip, |address| in_context(address, self.context)).value();
        if end > self.ip.value()
            && let block = self.block()?
            && block.next() < end
            && block.end() == End::Plain
        {
            return self.fall_through(&block, Kind::Exception(number, address));
        }
        let ran = self.part(|part| part.next() >= end)?;
        if ran.next() != end || ran.end() != End::Plain {
            return Err(ErrorKind::Mismatch);
        }
        let kind = match number {
            Exception::CALL if ran.instructions() > 0 => BranchKind::Syscall,
            Exception::TRANSACTION_FAILURE if address.is_none() => BranchKind::Abort,
            _ => BranchKind::Interrupt,
        };
        let lookahead = self.lookahead();
        Ok((
            self.edge_event(
                ran.left_by(kind, lookahead.target.map(Address::value)),
                lookahead.target,
                lookahead,
            ),
            None,
        ))
    }

    /// The path is known only if no branch lies before the last instruction.
    fn q(&mut self, count: u32) -> Outcome {
        let (block, lookahead) = (self.block()?, self.lookahead());
        let target = lookahead.target.ok_or(ErrorKind::UnknownPath)?;
        let is_branch = block.end().kind().is_some();
        match count.checked_sub(block.instructions()) {
            Some(left @ 1..) if !is_branch => self.fall_through(&block, Kind::Q(Some(left))),
            Some(1..) => Err(ErrorKind::UnknownPath),
            Some(0) if is_branch => {
                let is_taken = !block.is_conditional() || target.value() != block.next();
                Ok((self.branch(&block, is_taken, lookahead)?, None))
            }
            _ => match self.part(|part| part.instructions() == count)? {
                ran if ran.next() == target.value() => Ok((
                    self.edge_event(
                        ran.fall_through(),
                        Some(target),
                        Lookahead { stop: None, ..lookahead },
                    ),
                    None,
                )),
                _ => Err(ErrorKind::Mismatch),
            },
        }
    }

    /// Goes on to the next block, with the element still to do.
    fn fall_through(&mut self, block: &Block, left: Kind) -> Outcome {
        Ok((self.branch(block, false, Lookahead::none(self.context))?, Some(left)))
    }

    fn branch(
        &mut self,
        block: &Block,
        is_taken: bool,
        lookahead: Lookahead,
    ) -> Result<Option<Event>, ErrorKind> {
        let (id, end) = (self.state.block, block.end());
        let is_taken = is_taken && end.kind().is_some();
        // Some tracers take a branch to the next instruction for one that was not taken.
        let may_pass =
            end.kind().is_none() || block.is_conditional() || end.target() == Some(block.next());
        if is_taken {
            self.state.returns.push_if_call(id);
        } else if !may_pass {
            return Err(ErrorKind::Mismatch);
        }
        let direct = if is_taken { end.target() } else { Some(block.next()) };
        let (exit, target) = match (direct, lookahead.target) {
            (Some(target), _) => {
                let exchanges = is_taken && matches!(end, End::CallExchange(_));
                (Exit::Direct, Some(Address::new(target, self.ip.is_t32() != exchanges)))
            }
            (None, Some(target)) => (Exit::Target(target.0), Some(target)),
            (None, None) => self.implied_target(lookahead)?,
        };
        if lookahead.target.is_some_and(|stated| Some(stated) != target) {
            return Err(ErrorKind::Mismatch);
        }
        let edge =
            if is_taken { block.taken(target.map(Address::value)) } else { block.fall_through() };
        let lookahead = Lookahead { stop: lookahead.stop.filter(|_| is_taken), ..lookahead };
        if let Some(target) =
            target.filter(|_| lookahead.context == self.context && !stops(lookahead))
            && let set = self.state.set(target, self.context)
            && let Some((edge, next)) = self.cache.link(self.code, (id, exit), edge, set)
        {
            (self.state.ip, self.state.block) = (Some(target), next);
            if !self.state.mismatched.is_checking() {
                self.state.walk.push(edge);
            }
            return Ok(None);
        }
        Ok(self.edge_event(edge, target, lookahead))
    }

    /// Where an indirect branch went for which the tracer gave no address.
    fn implied_target(
        &mut self,
        lookahead: Lookahead,
    ) -> Result<(Exit, Option<Address>), ErrorKind> {
        let (call, has_stack) = (self.state.returns.top(), self.state.config.has_return_stack());
        // A target that is not traced need not be stated, so then only a return is taken to match.
        let is_return = self.cache.graph().block(self.state.block).end() == End::Return;
        match lookahead.stop {
            Some(Stop::TraceOn) if !is_return => Ok((Exit::Direct, None)),
            None | Some(Stop::TraceOn) if has_stack && call.is_some() => {
                self.state.returns.take();
                let target =
                    in_isa_of(self.cache.graph(), call, self.cache.graph().block(call).next());
                let is_call = self.state.block.pushes_return();
                Ok((
                    if is_call { Exit::Target(target.0) } else { Exit::Return(call) },
                    Some(target),
                ))
            }
            None if has_stack => Err(ErrorKind::UnknownReturn),
            None => Err(ErrorKind::Mismatch),
            Some(_) => Ok((Exit::Direct, None)),
        }
    }

    /// Takes an edge that is an event of its own.
    fn edge_event(
        &mut self,
        edge: Edge,
        target: Option<Address>,
        lookahead: Lookahead,
    ) -> Option<Event> {
        let stops = stops(lookahead) || target.is_none();
        (self.state.ip, self.state.block) = (target, Default::default());
        if stops {
            self.state.stop();
        }
        (!self.state.mismatched.is_checking())
            .then_some(Event::Edge(edge.stopping(stops), lookahead.context))
    }
}

fn stops(lookahead: Lookahead) -> bool {
    matches!(lookahead.stop, Some(Stop::TraceOn | Stop::Cut))
}

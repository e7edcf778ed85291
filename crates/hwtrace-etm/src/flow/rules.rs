//! What each P0 element does, one block at a time.

use hwtrace_flow::{Block, BranchKind, Cache, Code, Edge, End, Exit};

use super::element::Kind;
use super::error::ErrorKind;
use super::event::Event;
use super::queue::{Queue, Stop, Tail};
use super::state::{State, like, within};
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

    fn tail(&self) -> Tail {
        let tail = self.queue.tail(self.context);
        Tail { target: tail.target.map(|target| within(target, tail.context)), ..tail }
    }

    fn atom(&mut self, atoms: Atoms) -> Outcome {
        let (block, rest) = (self.block()?, Atoms { marked: atoms.marked >> 1 });
        if block.end() == End::Plain {
            return self.pass(&block, Kind::Atoms(atoms));
        }
        let tail = if rest.is_empty() { self.tail() } else { Tail::none(self.context) };
        let event = self.branch(&block, atoms.marked & 1 == 1, tail)?;
        Ok((event, (!rest.is_empty()).then_some(Kind::Atoms(rest))))
    }

    fn source_address(&mut self, address: Address) -> Outcome {
        let (block, source) = (self.block()?, within(address, self.context).value());
        if block.last() < source {
            self.pass(&block, Kind::SourceAddress(address))
        } else if block.last() == source && block.end() != End::Plain {
            Ok((self.branch(&block, true, self.tail())?, None))
        } else {
            Err(ErrorKind::Mismatch)
        }
    }

    /// Instructions ran up to the preferred return address, and none of them took an atom.
    fn exception(&mut self, number: u16, address: Option<Address>) -> Outcome {
        let end = address.map_or(self.ip, |address| within(address, self.context)).value();
        if end > self.ip.value()
            && let block = self.block()?
            && block.next() < end
            && block.end() == End::Plain
        {
            return self.pass(&block, Kind::Exception(number, address));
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
        let tail = self.tail();
        Ok((
            self.leave(ran.left_by(kind, tail.target.map(Address::value)), tail.target, tail),
            None,
        ))
    }

    /// The path is known only if no branch lies before the last instruction.
    fn q(&mut self, count: u32) -> Outcome {
        let (block, tail) = (self.block()?, self.tail());
        let target = tail.target.ok_or(ErrorKind::UnknownPath)?;
        let is_branch = block.end().kind().is_some();
        match count.checked_sub(block.instructions()) {
            Some(left @ 1..) if !is_branch => self.pass(&block, Kind::Q(Some(left))),
            Some(1..) => Err(ErrorKind::UnknownPath),
            Some(0) if is_branch => {
                let is_taken = !block.is_conditional() || target.value() != block.next();
                Ok((self.branch(&block, is_taken, tail)?, None))
            }
            _ => match self.part(|part| part.instructions() == count)? {
                ran if ran.next() == target.value() => Ok((
                    self.leave(ran.fall_through(), Some(target), Tail { stop: None, ..tail }),
                    None,
                )),
                _ => Err(ErrorKind::Mismatch),
            },
        }
    }

    /// Goes on to the next block, with the element still to do.
    fn pass(&mut self, block: &Block, left: Kind) -> Outcome {
        Ok((self.branch(block, false, Tail::none(self.context))?, Some(left)))
    }

    fn branch(
        &mut self,
        block: &Block,
        is_taken: bool,
        tail: Tail,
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
        let (exit, target) = match (direct, tail.target) {
            (Some(target), _) => {
                let exchanges = is_taken && matches!(end, End::CallExchange(_));
                (Exit::Direct, Some(Address::new(target, self.ip.is_t32() != exchanges)))
            }
            (None, Some(target)) => (Exit::Target(target.0), Some(target)),
            (None, None) => self.implied_target(tail)?,
        };
        if tail.target.is_some_and(|stated| Some(stated) != target) {
            return Err(ErrorKind::Mismatch);
        }
        let edge =
            if is_taken { block.taken(target.map(Address::value)) } else { block.fall_through() };
        let tail = Tail { stop: tail.stop.filter(|_| is_taken), ..tail };
        if let Some(target) = target.filter(|_| tail.context == self.context && !stops(tail))
            && let set = self.state.set(target, self.context)
            && let Some((edge, next)) = self.cache.link(self.code, (id, exit), edge, set)
        {
            (self.state.ip, self.state.block) = (Some(target), next);
            if !self.state.suspects.has_trial() {
                self.state.walk.push(edge);
            }
            return Ok(None);
        }
        Ok(self.leave(edge, target, tail))
    }

    /// Where an indirect branch went for which the tracer gave no address.
    fn implied_target(&mut self, tail: Tail) -> Result<(Exit, Option<Address>), ErrorKind> {
        let (call, has_stack) = (self.state.returns.top(), self.state.config.has_return_stack());
        // A target that is not traced need not be stated, so then only a return is taken to match.
        let is_return = self.cache.graph().block(self.state.block).end() == End::Return;
        match tail.stop {
            Some(Stop::Paused) if !is_return => Ok((Exit::Direct, None)),
            None | Some(Stop::Paused) if has_stack && call.is_some() => {
                self.state.returns.take();
                let target = like(self.cache.graph(), call, self.cache.graph().block(call).next());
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
    fn leave(&mut self, edge: Edge, target: Option<Address>, tail: Tail) -> Option<Event> {
        let stops = stops(tail) || target.is_none();
        (self.state.ip, self.state.block) = (target, Default::default());
        if stops {
            self.state.stop();
        }
        (!self.state.suspects.has_trial())
            .then_some(Event::Edge(edge.stopping(stops), tail.context))
    }
}

fn stops(tail: Tail) -> bool {
    matches!(tail.stop, Some(Stop::Paused | Stop::Cut))
}

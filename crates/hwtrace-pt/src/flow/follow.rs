//! Carries out the rules' moves, and lets the fast walk and the cached paths take over where they can.

use core::ops::ControlFlow::{self, Break, Continue};

use hwtrace_flow::{BlockId, BranchKind, Cache, Code, Counts, Edge, EdgeId, Exit};

use super::event::Event;
use super::paths::Limits;
use super::reader::{AsyncBranch, Binding, FlowPacket};
use super::rules::{Move, Uses};
use super::state::{State, TntBits, Tracing};
use super::walk::LoopFinder;
use super::{fast, paths};
use crate::{Config, Error, ErrorKind};

#[derive(Clone, Debug)]
pub(super) struct Follower {
    pub(super) state: State,
    limits: Limits,
    /// Whether a guest ran at the last event, which is all that the caller's code can know.
    was_guest: bool,
    loops: LoopFinder,
    queued: Option<Event>,
}

/// Breaks with the next event, or with `None` at the input's end.
type Progress = ControlFlow<Option<Event>>;

impl Follower {
    pub(super) fn new(config: Config) -> Self {
        let (state, loops) = (State::new(config), LoopFinder::default());
        Self { state, limits: Limits::EVERY_EVENT, was_guest: false, loops, queued: None }
    }

    /// Gets ready to go on, and gives any event that was waiting.
    #[inline]
    pub(super) fn resume(
        &mut self,
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
        limits: Limits,
    ) -> Option<Event> {
        let state = &mut self.state;
        // Since the last event, the caller may have changed the code or the cache.
        let space = code.space(state.ip);
        if state.returns.move_to(cache.graph_mut()) || space != state.space {
            state.block = BlockId::NONE;
        }
        (state.space, self.limits, self.was_guest) = (space, limits, state.context.is_guest);
        state.walk.clear();
        self.queued.take()
    }

    pub(super) fn run(
        &mut self,
        input: &mut &[u8],
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
    ) -> Option<Event> {
        loop {
            self.walk_fast(input, cache);
            if let Break(event) = self.step(input, cache, code) {
                return event;
            }
        }
    }

    pub(super) fn count(
        &mut self,
        input: &mut &[u8],
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
        counts: &mut Counts,
    ) -> Option<Event> {
        loop {
            let before = self.state.instructions;
            let event = if counts.follows_paths() && self.is_before_time_limit() {
                match self.count_paths(input, cache, code, counts) {
                    Continue(()) => continue,
                    Break(event) => event,
                }
            } else {
                let event = self.run(input, cache, code);
                counts.note_backoff(self.state.instructions - before);
                event
            };
            if event != Some(Event::Walk) || !self.state.latched.is_before(self.limits.until) {
                return event;
            }
            counts.add(self.state.walk.edges());
            self.state.walk.clear();
            if let Some(queued) = self.queued.take() {
                return Some(queued);
            }
        }
    }

    /// Follows the cached paths, and then walks and learns one more or else makes one move.
    fn count_paths(
        &mut self,
        input: &mut &[u8],
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
        counts: &mut Counts,
    ) -> Progress {
        self.find_block(cache, code);
        let (with_stops, state) = (self.with_stops(), &mut self.state);
        let limits = Limits { with_stops, ..self.limits };
        if paths::position(state, with_stops).is_none() {
            // No path has a long TNT packet.
            if state.outcomes.count > fast::SHORT_TNT {
                self.walk_fast(input, cache);
            }
            return self.step(input, cache, code);
        }
        counts.add(state.walk.edges());
        state.walk.clear();
        let Some(length) = paths::follow(state, input, (cache.graph(), counts), limits) else {
            return self.step(input, cache, code);
        };
        let mut packets = &input[..length];
        let event = self.run(&mut packets, cache, code);
        *input = &input[length - packets.len()..];
        if !matches!(event, None | Some(Event::Walk)) {
            return Break(event);
        }
        self.find_block(cache, code);
        let state = &self.state;
        if self.queued.is_none()
            && packets.is_empty()
            && !state.walk.is_full()
            && let Some(position) = paths::position(state, with_stops)
        {
            counts.learn(cache.graph(), state.walk.edges(), position, &state.returns);
            self.state.walk.clear();
            return Continue(());
        }
        // It was only those packets that ended.
        if event.is_some() { Break(event) } else { Continue(()) }
    }

    fn find_block(&mut self, cache: &mut Cache, code: &(impl Code + ?Sized)) {
        let state = &mut self.state;
        if state.tracing == Tracing::On && !state.block.is_some() {
            state.block = cache.block_at(code, state.ip, state.context.mode).unwrap_or_default();
        }
    }

    pub(super) fn skip_loss(&mut self, is_aligned: bool) {
        self.state.reader.lose(is_aligned);
        self.state.packet = None;
        self.lose(None);
    }

    fn lose(&mut self, missing: Option<u32>) {
        let state = &mut self.state;
        (state.tracing, state.block) = (Tracing::Lost(missing), BlockId::NONE);
        state.outcomes = TntBits::default();
        state.returns.clear();
    }

    #[inline]
    fn with_stops(&self) -> bool {
        self.limits.with_stops && self.state.context.is_guest == self.was_guest
    }

    /// Whether the packet in hand is a PSB that the caller need not hear of.
    fn walks_through_psb(&self) -> bool {
        let State { packet, context, reader, latched, .. } = &self.state;
        matches!(*packet, Some(FlowPacket::Psb { offset, .. }) if self.limits.passes_psb(offset))
            && self.with_stops()
            && (*context, None, None) == (reader.context, reader.stamp.reading, latched.reading)
    }

    /// Whether the packets that have been read lie before the time limit.
    #[inline]
    fn is_before_time_limit(&self) -> bool {
        self.state.reader.stamp.is_before(self.limits.until)
    }

    /// Whether the walk so far must end before the next packet is used, as that has another time.
    #[inline]
    fn ends_with_time(&self) -> bool {
        self.state.latched != self.state.reader.stamp && !self.is_before_time_limit()
    }

    #[inline]
    fn walk_fast(&mut self, input: &mut &[u8], cache: &mut Cache) {
        if !self.state.block.is_some() || self.ends_with_time() {
            return;
        }
        let (start, state) = (self.state.walk.length, &mut self.state);
        let uses_packet = |cache: &Cache, edge| !cache.graph().edge(edge).is_unconditional();
        if fast::walk(state, input, cache)
            && state.latched != state.reader.stamp
            && state.walk.edges()[start..].iter().any(|&edge| uses_packet(cache, edge))
        {
            state.latched = state.reader.stamp;
        }
    }

    /// Makes one move by the rules.
    fn step(
        &mut self,
        input: &mut &[u8],
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
    ) -> Progress {
        if self.state.walk.is_full() {
            return self.end_full_walk(input, cache);
        }
        let state = &mut self.state;
        match (state.tracing, state.packet) {
            (Tracing::On, _) => {}
            (_, Some(packet)) => return self.step_without_ip(packet, cache, code),
            (_, None) => return self.read(input),
        }
        let next = state.move_without_code().unwrap_or_else(|| {
            if !state.block.is_some() {
                match cache.block_at(code, state.ip, state.context.mode) {
                    Ok(block) => state.block = block,
                    Err(fault) => return state.move_at_bad_code(fault),
                }
            }
            state.next_move(cache.graph(), code)
        });
        match next {
            Move::Read => self.read(input),
            Move::TakeEdge(edge, uses) => self.take_edge(edge, uses, cache, code),
            Move::ApplyPacket => {
                let is_quiet = self.walks_through_psb();
                if !is_quiet {
                    self.flush()?;
                }
                let progress =
                    self.use_packet().map_or(Continue(()), |packet| self.apply_packet(packet));
                if is_quiet { Continue(()) } else { progress }
            }
            Move::Fail(kind, ip) => {
                self.flush()?;
                self.fail(kind, Some(ip), code)
            }
        }
    }

    fn end_full_walk(&mut self, input: &mut &[u8], cache: &Cache) -> Progress {
        if self.state.walk.cut_endless_loop(cache.graph()) {
            let dropped = self.state.walk.buffer[self.state.walk.length..].iter();
            self.state.instructions -=
                dropped.map(|&edge| u64::from(cache.graph().instructions(edge))).sum::<u64>();
            // The error lies at the TIP ahead, which a fast walk has only peeked at.
            if self.state.packet.is_none() && self.state.outcomes.is_empty() {
                _ = self.read(input);
            }
            let last = self.state.walk.edges().last();
            self.leave_loop(last.and_then(|&edge| cache.graph().edge(edge).target()));
        }
        self.flush()
    }

    fn read(&mut self, input: &mut &[u8]) -> Progress {
        let state = &mut self.state;
        state.packet = state.reader.next(input, state.instructions);
        if state.packet.is_none() {
            self.flush()?;
            return Break(None);
        }
        self.take_outcomes();
        Continue(())
    }

    /// Outcomes are of use only to a walk, and to one that has used all earlier ones.
    fn take_outcomes(&mut self) {
        let state = &mut self.state;
        if let (Some(FlowPacket::Tnt(outcomes)), Tracing::On) = (state.packet, state.tracing)
            && state.outcomes.is_empty()
        {
            state.outcomes = TntBits::new(outcomes.bits(), outcomes.len() as u32);
            state.packet = None;
        }
    }

    fn start(&mut self, ip: u64) -> Progress {
        (self.state.tracing, self.state.ip) = (Tracing::On, ip);
        self.take_outcomes();
        Break(Some(Event::Edge(Edge::trace_start(ip))))
    }

    /// The walk so far comes before an event, and keeps its time.
    fn flush(&self) -> Progress {
        if self.state.walk.length > 0 { Break(Some(Event::Walk)) } else { Continue(()) }
    }

    /// The walk has reached the packet, so those that came with it take effect.
    fn use_packet(&mut self) -> Option<FlowPacket> {
        let state = &mut self.state;
        (state.latched, state.context) = (state.reader.stamp, state.reader.context);
        state.packet.take()
    }

    /// The edge's number and the next block, unless the edge must be an event of its own.
    fn link(
        &self,
        (from, edge, uses): (BlockId, Edge, Uses),
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
    ) -> Option<(EdgeId, BlockId)> {
        let state = &self.state;
        let exit = match (uses, state.packet) {
            (Uses::Outcome, _) if from.is_indirect() => Exit::Return(state.returns.top()),
            // The part of a block before a PSB.
            (Uses::Nothing, _) if !from.is_some() && self.walks_through_psb() => {
                return Some((cache.add_edge(code, edge), BlockId::NONE));
            }
            (Uses::Nothing | Uses::Outcome, _) => Exit::Direct,
            _ if state.context != state.reader.context => return None,
            (_, Some(FlowPacket::Tip(Some(target)))) => Exit::Target(target),
            (_, Some(FlowPacket::TipPgd(_))) if self.with_stops() => {
                return Some((cache.add_edge(code, edge), BlockId::NONE));
            }
            _ => return None,
        };
        if !from.is_some() {
            return None;
        }
        cache.link(code, (from, exit), edge, state.context.mode)
    }

    fn take_edge(
        &mut self,
        edge: Edge,
        uses: Uses,
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
    ) -> Progress {
        // A call that leaves the trace is not pushed, as its return will not be seen.
        let is_branch = !edge.stops() && !edge.kind().is_some_and(BranchKind::is_asynchronous);
        let is_whole = |&id: &BlockId| cache.graph().block(id).next() == edge.block().end;
        let block = self.state.block;
        let from = if is_branch && is_whole(&block) { block } else { BlockId::NONE };
        let link = self.link((from, edge, uses), cache, code);
        if link.is_none() || uses != Uses::Nothing && self.ends_with_time() {
            self.flush()?;
        }
        match uses {
            Uses::Nothing => {}
            Uses::Outcome => {
                self.state.latched = self.state.reader.stamp;
                self.state.outcomes.drop_if(true);
            }
            Uses::Packet => {
                if let Some(
                    FlowPacket::PtWrite(payload)
                    | FlowPacket::Fup { what: Binding::PtWrite(payload), .. },
                ) = self.use_packet()
                {
                    self.queued = Some(Event::PtWrite { ip: edge.ip(), payload });
                }
            }
        }
        let state = &mut self.state;
        if uses == Uses::Outcome && from.is_indirect() {
            state.returns.take();
        } else {
            state.returns.pop_if(edge.kind() == Some(BranchKind::Return));
        }
        state.returns.push_if_call(from);
        state.instructions += u64::from(edge.instructions());
        state.tracing = if edge.stops() { Tracing::Off } else { Tracing::On };
        state.ip = edge.target().filter(|_| !edge.stops()).unwrap_or(state.ip);
        if let Some((id, next)) = link {
            state.block = next;
            state.walk.push(id);
            return Continue(());
        }
        state.block = BlockId::NONE;
        let progress = (state.reader.position, state.outcomes.count);
        if uses == Uses::Nothing && self.loops.closes_loop(progress, edge.target()) {
            self.leave_loop(edge.target());
        }
        Break(Some(Event::Edge(edge)))
    }

    /// Takes in a packet that is no branch.
    fn apply_packet(&mut self, packet: FlowPacket) -> Progress {
        let state = &mut self.state;
        // The code may have another width from here on.
        state.block = BlockId::NONE;
        Break(Some(match packet {
            FlowPacket::Psb { offset, at } => {
                state.returns.clear();
                // What was walked on the way here came before the PSB's time.
                state.reader.stamp.instructions =
                    state.latched.reading.map_or(0, |_| state.instructions);
                state.latched = state.reader.stamp;
                Event::Sync { offset, ip: at }
            }
            FlowPacket::Fup { at, what: Binding::Transaction(state) } => {
                Event::Transaction { ip: at, state }
            }
            FlowPacket::Fup { at, what: Binding::PtWrite(payload) } => {
                Event::PtWrite { ip: Some(at), payload }
            }
            FlowPacket::PtWrite(payload) => Event::PtWrite { ip: None, payload },
            FlowPacket::TraceStop => {
                state.tracing = Tracing::Off;
                return Continue(());
            }
            _ => return Continue(()),
        }))
    }

    /// Takes in a packet while there is no address to walk from.
    fn step_without_ip(
        &mut self,
        packet: FlowPacket,
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
    ) -> Progress {
        use FlowPacket::*;
        if let TipPge(ip) = packet
            && self.walks_through_start(ip, cache, code)
        {
            return Continue(());
        }
        self.flush()?;
        match (packet, self.state.tracing) {
            (Ovf, _) => self.fail(ErrorKind::Overflow, None, code),
            (Bad, _) => self.fail(ErrorKind::BadPacket, None, code),
            (TipPge(ip), _) => {
                self.use_packet();
                self.start(ip)
            }
            (_, Tracing::Resuming) if !matches!(packet, Psb { at: None, .. }) => {
                self.start(self.state.ip)
            }
            (Tnt(_) | Tip(_), Tracing::Off) => self.fail(ErrorKind::Mismatch, None, code),
            (
                Tip(Some(ip)) | Asynchronous(_, AsyncBranch { target: Some(ip), stops: false, .. }),
                tracing,
            ) => {
                let before = self.state.context;
                self.use_packet();
                // Only the way out of missing code is worth telling.
                let is_still_missing = tracing == Tracing::Lost(Some(code.space(ip)))
                    && before == self.state.context
                    && (before.is_guest || cache.block_at(code, ip, before.mode).is_err());
                if is_still_missing { Continue(()) } else { self.start(ip) }
            }
            _ => {
                self.use_packet();
                let state = &mut self.state;
                match packet {
                    FupAfterOvf(ip) | Psb { at: Some(ip), .. } => {
                        (state.tracing, state.ip) = (Tracing::Resuming, ip);
                    }
                    Psb { .. } | TipPgd(_) | Asynchronous(_, AsyncBranch { stops: true, .. }) => {
                        state.tracing = Tracing::Off;
                    }
                    _ => {}
                }
                self.apply_packet(packet)
            }
        }
    }

    /// Makes a start of tracing an edge of the walk, if the caller need not hear of it.
    fn walks_through_start(
        &mut self,
        ip: u64,
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
    ) -> bool {
        let (with_stops, state) = (self.with_stops(), &mut self.state);
        if with_stops
            && state.tracing == Tracing::Off
            && state.context == state.reader.context
            && code.space(ip) == state.space
            && let Ok(block) = cache.block_at(code, ip, state.context.mode)
        {
            state.walk.push(cache.add_edge(code, Edge::trace_start(ip)));
            (state.tracing, state.ip, state.block) = (Tracing::On, ip, block);
            self.use_packet();
            return true;
        }
        false
    }

    /// Any packet that gives an address stays, for decoding to resume from.
    fn fail(&mut self, kind: ErrorKind, ip: Option<u64>, code: &(impl Code + ?Sized)) -> Progress {
        let state = &mut self.state;
        if matches!(state.packet, Some(FlowPacket::Ovf | FlowPacket::Bad)) {
            state.packet = None;
        }
        state.latched = state.reader.stamp;
        self.lose(ip.filter(|_| kind == ErrorKind::MissingCode).map(|ip| code.space(ip)));
        Break(Some(self.error(kind, ip)))
    }

    /// The edges of the last lap come first.
    fn leave_loop(&mut self, ip: Option<u64>) {
        self.queued = Some(self.error(ErrorKind::EndlessLoop, ip));
        self.lose(None);
    }

    fn error(&self, kind: ErrorKind, ip: Option<u64>) -> Event {
        Event::Error(Error { kind, offset: self.state.reader.packet_offset, ip })
    }
}

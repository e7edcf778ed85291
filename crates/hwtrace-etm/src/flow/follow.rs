//! Takes elements in turn, and keeps the flow's place, context and time.

use hwtrace_flow::{BlockId, Cache, Code, Edge};
use hwtrace_time::Counter;

use super::element::{Element, Kind, updated};
use super::error::{Error, ErrorKind};
use super::event::Event;
use super::fast;
use super::queue::Queue;
use super::rules::Step;
use super::state::{MismatchedRegions, State, in_context};
use super::sync::SyncPoint;
use crate::{Address, Config, Context};

#[derive(Clone, Debug)]
pub(super) struct Follower {
    pub(super) state: State,
    /// The event that ended the last walk.
    queued: Option<Event>,
    sync: Option<SyncPoint>,
    pub(super) last_async: Option<u64>,
    /// Whether a Trace Info has come, and no address since.
    awaits_address: bool,
    /// Whether the caller has heard of the place at which flow is to start.
    has_resumed: bool,
    /// Whether the caller has heard that flow is being dropped for want of a context.
    lacks_context: bool,
    /// Whether an A-sync has been settled, and no step taken since.
    is_at_sync: bool,
    last_timestamp: Option<u64>,
    /// The time that was last given, and whether it holds for the next P0 element.
    time: Option<u64>,
    has_time: bool,
    pub(super) uses_fast_walk: bool,
}

impl Follower {
    pub(super) fn new(config: Config) -> Self {
        Self {
            state: State::new(config),
            queued: None,
            sync: None,
            last_async: None,
            awaits_address: false,
            has_resumed: false,
            lacks_context: false,
            is_at_sync: false,
            last_timestamp: None,
            time: None,
            has_time: false,
            uses_fast_walk: true,
        }
    }

    /// The next event of the elements that are ready.
    pub(super) fn next(
        &mut self,
        queue: &mut Queue,
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
    ) -> Option<Event> {
        self.state.walk.clear();
        if self.queued.is_some() {
            return self.queued.take();
        }
        // The code may be another since the last event, and so may the graph.
        self.state.block = BlockId::NONE;
        self.state.returns.move_to(cache.graph_mut());
        while self.queued.is_none()
            && !self.state.walk.is_full()
            && let Some(element) = queue.front()
        {
            self.queued = if element.kind.is_p0() {
                self.event_before_p0(queue).or_else(|| self.follow(element, queue, cache, code))
            } else {
                queue.next += 1;
                self.note(element)
            };
        }
        if self.state.walk.length > 0 { Some(Event::Walk) } else { self.queued.take() }
    }

    /// Takes in an element that stands for no instruction.
    fn note(&mut self, Element { kind, offset }: Element) -> Option<Event> {
        let state = &mut self.state;
        self.sync = SyncPoint::after(self.sync, kind, offset);
        let ip = state.ip.zip(state.context).filter(|_| state.is_following);
        if kind.is_discontinuity() {
            state.stop();
            self.has_time = false;
        }
        match kind {
            Kind::Address(address) => self.note_address(address),
            Kind::Context(context) => {
                return self.change_context(updated(self.state.context, context));
            }
            Kind::Async => self.last_async = Some(offset),
            Kind::TraceInfo(_) => {
                state.returns.clear();
                (self.awaits_address, self.lacks_context) = (true, false);
            }
            Kind::Timestamp(value) => (self.last_timestamp, self.has_time) = (Some(value), false),
            Kind::Cycles(cycles) => return Some(Event::Cycles(cycles)),
            Kind::Event(events) => return Some(Event::Events(events)),
            Kind::Instrumentation(value) => return Some(Event::Instrumentation(value)),
            Kind::TransactionStart => return Some(Event::TransactionStart),
            Kind::TransactionCommit => return Some(Event::TransactionCommit),
            Kind::Error(kind) => {
                // The lost trace may have changed the thread.
                (state.context, state.missing) = (None, None);
                let ip = ip.map(|(ip, context)| in_context(ip, context).value());
                return Some(Event::Error(Error { kind, offset, ip }));
            }
            Kind::End => {
                (state.context, state.missing, state.mismatched) =
                    (None, None, MismatchedRegions::default());
                (self.last_timestamp, self.time) = (None, None);
            }
            _ => {}
        }
        None
    }

    fn note_address(&mut self, address: Address) {
        let state = &mut self.state;
        if core::mem::take(&mut self.awaits_address) {
            state.returns.clear();
        }
        // The last P0 element has looked ahead to it, and may have dropped the high half.
        let is_known = |ip: Address| ip == address || ip.0 == address.0 & 0xffff_ffff;
        if !state.ip.is_some_and(is_known) {
            state.stop();
        }
        if state.ip.replace(address) != Some(address) {
            state.block = BlockId::NONE;
        }
        self.has_resumed = false;
    }

    fn change_context(&mut self, context: Context) -> Option<Event> {
        (self.state.context.replace(context) != Some(context)).then_some(Event::Context(context))
    }

    /// Gives the events that must come before a P0 element's own, one on each call.
    fn event_before_p0(&mut self, queue: &Queue) -> Option<Event> {
        let config = self.state.config;
        if let Some(sync) = self.sync.take_if(|sync| sync.is_due())
            && sync.is_settled(config, || queue.timestamp())
        {
            let SyncPoint { offset, context, timestamp, .. } = sync;
            // Forget all that a decoder which starts at this A-sync cannot know.
            (self.last_timestamp, self.time, self.has_time) = (timestamp, None, false);
            (self.state.missing, self.state.mismatched) = (None, MismatchedRegions::default());
            (self.state.context, self.is_at_sync) = (context, true);
            self.state.returns.clear();
            return Some(Event::Sync {
                offset,
                context: context?,
                ip: in_context(self.state.ip?, context?).value(),
            });
        }
        if core::mem::replace(&mut self.has_time, true) {
            return None;
        }
        let next = if config.has_timestamps() { queue.timestamp() } else { None };
        let time = next.or(self.last_timestamp)?;
        (self.time.replace(time) != Some(time)).then_some(Event::Time(Counter(time)))
    }

    /// Follows some or all of a P0 element.
    fn follow(
        &mut self,
        Element { kind, offset }: Element,
        queue: &mut Queue,
        cache: &mut Cache,
        code: &(impl Code + ?Sized),
    ) -> Option<Event> {
        let state = &mut self.state;
        if let (Kind::SourceAddress(source), None) = (kind, state.ip) {
            (state.ip, self.has_resumed) = (Some(source), false);
        }
        let Some((ip, context)) =
            state.ip.zip(state.context).map(|(ip, it)| (in_context(ip, it), it))
        else {
            // Trace may begin before its first address. But a context comes no later than that.
            let is_first = state.ip.is_some() && !core::mem::replace(&mut self.lacks_context, true);
            state.stop();
            queue.next += 1;
            let error = Error { kind: ErrorKind::BadPacket, offset, ip: None };
            return is_first.then_some(Event::Error(error));
        };
        let start = ip.value();
        let error = |kind| Event::Error(Error { kind, offset, ip: Some(start) });
        if !state.is_following && !core::mem::replace(&mut self.has_resumed, true) {
            return Some(Event::Resume(start));
        }
        if !state.mismatched.is_empty() {
            state.mismatched.begin_check(code.region(start).id());
        }
        let is_checking = state.mismatched.is_checking();
        if is_checking && core::mem::take(&mut state.is_following) {
            return Some(error(ErrorKind::Mismatch));
        }
        if self.uses_fast_walk
            && !self.awaits_address
            && self.sync.is_none()
            && state.is_following
            && state.block.is_some()
            && state.mismatched.is_empty()
            && fast::walk(state, queue, cache, code.space(start))
        {
            return None;
        }
        let starts = !state.is_following && !is_checking;
        let mut step = Step { state, queue, cache, code, ip, context };
        // Not every step reads code. But a decoder that starts at the A-sync would miss it.
        let lacks_code = (core::mem::take(&mut self.is_at_sync) || starts)
            && step.block() == Err(ErrorKind::MissingCode);
        if starts && !lacks_code {
            (state.is_following, state.missing, self.has_resumed) = (true, None, false);
            return Some(Event::Edge(Edge::trace_start(start), context));
        }
        let outcome = if lacks_code { Err(ErrorKind::MissingCode) } else { step.take(kind) };
        match outcome {
            Ok((event, Some(rest))) => {
                queue.replace_front(rest);
                event
            }
            Ok((event, None)) => {
                queue.next += 1;
                if !queue.continues_sequence(queue.next) {
                    state.mismatched.end_check(true);
                    state.walk.checked = state.walk.length;
                }
                event
            }
            Err(kind) => {
                queue.next += 1;
                (lose(state, kind, code.region(start).id()) && !is_checking).then(|| error(kind))
            }
        }
    }
}

/// Gives up the sequence in hand, in a region of code. Says whether to report that.
fn lose(state: &mut State, kind: ErrorKind, region: u32) -> bool {
    state.stop();
    state.mismatched.end_check(false);
    match kind {
        ErrorKind::Mismatch | ErrorKind::BadInstruction => {
            state.mismatched.add(region);
            state.walk.length = state.walk.checked;
        }
        ErrorKind::UnknownPath => state.walk.length = state.walk.checked,
        _ => state.walk.checked = state.walk.length,
    }
    kind != ErrorKind::MissingCode || state.missing.replace(region) != Some(region)
}

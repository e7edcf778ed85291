//! Decodes a piece, with the code of the thread that runs as it is at each moment.

use std::iter;

use hwtrace_flow::{BranchKind, Cache, Code, Edge};
use hwtrace_pt::ErrorKind;
use hwtrace_pt::flow::{Decoder, Event};
use hwtrace_time::{Counter, Time};

use super::attribution::Attribution;
use super::code::View;
use super::seams::{PtStream, Seams, Start};
use crate::aux_trace::{End, Slice};
use crate::batch::{self, Columns};
use crate::branch::{LinearRun, PtWriteRow};
use crate::context::Context;
use crate::excerpt::{Gate, Verdict};
use crate::gap::{Gap, GapReason};
use crate::machine;
use crate::row::Row;
use crate::source::flow::Item;
use crate::source::piece::{Counting, Piece, Worker};
use crate::timeline::{Domain, Thread};

pub(super) struct PtPiece<'r> {
    source: PtStream<'r>,
    /// The slice that `input` is the rest of, until its end has been dealt with.
    slice: Option<&'r Slice>,
    later: &'r [Slice],
    input: &'r [u8],
    decoder: Decoder,
    view: View<'r>,
    attribution: Attribution<'r>,
    seams: Seams,
    first_key: u64,
    /// Whether the rows that are wanted depend on their times.
    has_time_limits: bool,
    gate: Option<Gate<'r>>,
    /// Whether the last event was a PSB that said where the core was. A start from there is no switch.
    is_at_psb: bool,
    /// The first slice with more than padding, until the decoder has found anything.
    unsynced: Option<&'r Slice>,
    /// When and where the last item happened.
    context: Context,
    /// The instructions since the last row.
    carried: LinearRun,
}

impl<'r> Piece<'r> for PtPiece<'r> {
    fn first_key(&self) -> u64 {
        self.first_key
    }

    fn decode(&mut self, out: &mut Columns<'r>, limit: usize, worker: &mut Worker<'_>) -> bool {
        let (cache, generation, mut counting) = worker.flow(self.view.machine);
        let mut has_more = true;
        while has_more && out.cost() < limit && !machine::is_full(cache.graph()) {
            match self.next(cache, counting.as_deref_mut()) {
                None => has_more = false,
                Some(item) => {
                    let (walk, when) = (self.decoder.walk(), (self.context, self.counter()));
                    let mut is_emitted = self.seams.emits(|| item.closes_seam(walk));
                    if let Some(gate) = self.gate.as_mut().filter(|_| is_emitted) {
                        let verdict = gate.judge(item.key(when));
                        (is_emitted, has_more) =
                            (verdict == Verdict::Emit, verdict != Verdict::Stop);
                        if let Verdict::Late(gap) = verdict {
                            out.push(Row::Gap(gap));
                        }
                    }
                    match counting.as_deref_mut() {
                        Some(counting) if is_emitted => {
                            item.count((walk, cache), self.context, counting, out)
                        }
                        Some(_) => {}
                        None if is_emitted => {
                            item.push((walk, cache), when, &mut self.carried, out)
                        }
                        None => item.skip((walk, cache), &mut self.carried),
                    }
                }
            }
        }
        out.set_graph(cache.graph(), generation);
        has_more
    }
}

impl<'r> PtPiece<'r> {
    /// `length` is the distance to the next piece's start.
    pub(super) fn new(
        source: PtStream<'r>,
        start: Start<'r>,
        length: Option<u64>,
        has_time_limits: bool,
        gate: Option<Gate<'r>>,
    ) -> Self {
        let mut attribution = Attribution::new(source.view.machine, source.buffer);
        let setting = attribution.setting();
        let has_packets = |slice: &&Slice| source.stream.bytes(slice).iter().any(|&it| it != 0);
        let mut piece = Self {
            source,
            slice: None,
            later: start.slices,
            input: &[],
            decoder: Decoder::new(source.setup.config),
            view: View { setting, ..source.view },
            context: attribution.context(setting),
            attribution,
            seams: Seams::new(&start, length),
            first_key: batch::key(start.time, start.counter),
            has_time_limits: has_time_limits || gate.is_some(),
            gate,
            is_at_psb: false,
            unsynced: (start.offset == 0).then(|| start.slices.iter().find(has_packets)).flatten(),
            carried: LinearRun::default(),
        };
        piece.decoder.pass_psbs_before(length.unwrap_or(u64::MAX));
        piece.begin_slice();
        piece.input = &piece.input[start.skipped..];
        piece
    }

    #[inline]
    fn counter(&self) -> Option<Counter> {
        self.attribution.counter
    }

    /// The time up to which walks may be counted unseen. With `None`, no time makes a difference.
    fn horizon(&self, counting: &Counting<'_>) -> Option<Counter> {
        let is_wanted = || {
            let context = self.attribution.context(self.view.setting);
            !self.has_time_limits && counting.keeps.is_none_or(|keeps| keeps(context))
        };
        if !self.seams.is_own() || !is_wanted() {
            return Some(Counter(0));
        }
        let domain = self.decoder.ip().map(|ip| self.view.domain(ip));
        self.attribution.horizon(domain == Some(Domain::Kernel))
    }

    fn next(&mut self, cache: &mut Cache, mut counting: Option<&mut Counting<'_>>) -> Option<Item> {
        while !self.seams.is_done() {
            let event = match counting.as_deref_mut() {
                Some(counting) => {
                    let (until, counts) = (self.horizon(counting), &mut counting.counts);
                    self.decoder.count(&mut self.input, cache, &self.view, counts, until)
                }
                None => self.decoder.decode(&mut self.input, cache, &self.view),
            };
            let item = match event {
                Some(event) => self.interpret(event, cache),
                None if self.slice.is_some() => self.end_slice(),
                None if self.later.is_empty() => Some(self.lack_of_psb()?),
                None => self.begin_slice().map(|()| None)?,
            };
            if item.is_some() {
                return item;
            }
        }
        None
    }

    fn begin_slice(&mut self) -> Option<()> {
        let slice = self.later.split_off_first()?;
        (self.slice, self.input) = (Some(slice), self.source.stream.bytes(slice));
        self.source.give_reference(slice, &mut self.decoder);
        if let Some(gate) = &mut self.gate {
            gate.enter(self.source.stream.written(gate.excerpt, slice));
        }
        Some(())
    }

    fn end_slice(&mut self) -> Option<Item> {
        let gap = self.source.stream.loss(self.slice.take()?)?;
        self.gate.iter_mut().for_each(|gate| gate.enter_loss(&gap));
        match gap.reason {
            GapReason::Truncated => self.decoder.skip_loss(),
            // The holes lie somewhere before, and the bytes go on unbroken.
            GapReason::Partial => {}
            _ => self.decoder.seek_psb(),
        }
        let time = gap.time.max(self.attribution.time(self.counter()));
        Some(Item::Gap(Gap { time, setting: self.view.setting, ..gap }))
    }

    fn lack_of_psb(&mut self) -> Option<Item> {
        let file_offset = self.source.stream.file_offset(self.unsynced.take()?);
        // Until a stream ends, one may yet come.
        self.gate.iter_mut().for_each(|gate| gate.enter(Time::MAX));
        Some(Item::Gap(Gap {
            cpu: self.source.buffer.cpu(),
            ..Gap::new(GapReason::NoPsb, file_offset)
        }))
    }

    #[inline]
    fn interpret(&mut self, event: Event, cache: &Cache) -> Option<Item> {
        let (before, is_psb) = (self.view, matches!(event, Event::Sync { ip: Some(_), .. }));
        let was_at_psb = std::mem::replace(&mut self.is_at_psb, is_psb);
        self.view.is_guest = self.decoder.is_guest();
        let item = match event {
            Event::Walk => {
                let start = cache.graph().edge(*self.decoder.walk().first()?).block().start;
                let in_kernel = before.domain(start) == Domain::Kernel;
                self.attribution.advance(&self.decoder, in_kernel);
                self.settle();
                Item::Walk
            }
            Event::Edge(edge) => self.cross(edge, &before, was_at_psb),
            Event::PtWrite { ip, payload, .. } => {
                if self.decoder.ip().is_some() {
                    self.attribution.advance(&self.decoder, false);
                } else if ip.is_some_and(|ip| before.domain(ip) != Domain::User) {
                    self.attribution.advance(&self.decoder, false);
                    self.attribution.start_in_kernel(&self.decoder);
                } else {
                    let next = self.next_timestamp();
                    self.attribution.start_in_user_space(&self.decoder, next, ip);
                }
                self.settle();
                let (context, ip) = (self.context, ip.map(|ip| self.view.address(ip)));
                Item::PtWrite(PtWriteRow { context, counter: self.counter(), ip, payload })
            }
            Event::Sync { offset, ip, .. } => {
                let (domain, rest) = (ip.map(|ip| self.view.domain(ip)), self.rest(self.later));
                let next_psb = || self.decoder.next_psb_timestamp(rest);
                self.attribution.sync(&self.decoder, domain, next_psb);
                self.settle();
                self.seams.reach_psb(offset);
                self.unsynced = None;
                return None;
            }
            Event::Error(error) => {
                let next = self.next_timestamp();
                self.attribution.estimate(&self.decoder, next, "gap");
                self.settle();
                self.unsynced = None;
                Item::Gap(self.gap(error, &before))
            }
            _ => return None,
        };
        Some(item)
    }

    /// Follows an edge that may lead to another thread, or to code that has only now been mapped.
    fn cross(&mut self, edge: Edge, before: &View<'_>, is_at_psb: bool) -> Item {
        let from = edge.ip().map(|ip| before.domain(ip));
        let to = edge.target().map(|target| self.view.domain(target));
        let enters_user_space = to == Some(Domain::User) && from != to;
        let next = if enters_user_space { self.next_timestamp() } else { None };
        let (decoder, attribution) = (&self.decoder, &mut self.attribution);
        match (from, to) {
            (None, Some(Domain::User)) if is_at_psb => attribution.advance(decoder, false),
            (None, Some(Domain::User)) => {
                attribution.start_in_user_space(decoder, next, edge.target());
            }
            (None, _) => {
                attribution.advance(decoder, is_at_psb);
                if !is_at_psb {
                    attribution.start_in_kernel(decoder);
                }
            }
            (Some(Domain::Kernel), Some(Domain::User)) => {
                attribution.estimate(decoder, next, "return to user space");
                attribution.leave_kernel(decoder);
            }
            _ => attribution.advance(decoder, from == Some(Domain::Kernel)),
        }
        // Another thread may have mapped it since our last timing packet.
        if let Some(target) = edge.target().filter(|_| from.is_some())
            && before.machine.timeline().mapping(self.view.address(target)).is_none()
        {
            attribution.look_ahead(decoder);
        }
        self.settle();
        let target = edge.target().map(|target| self.view.address(target));
        // The branch itself is the old thread's.
        let is_plain =
            |kind: BranchKind| kind != BranchKind::Conditional && !kind.is_asynchronous();
        if from == to
            && edge.kind().is_some_and(is_plain)
            && edge.target().is_some_and(|target| self.view.is_watched(target))
        {
            self.attribution.switch(&self.decoder);
            self.look_again();
        }
        Item::Edge(edge, edge.ip().map(|ip| before.address(ip)), target)
    }

    /// The trace that has yet to be decoded, as far as the end of these later slices.
    fn rest<S: IntoIterator<Item = &'r Slice>>(
        &self,
        slices: S,
    ) -> impl Iterator<Item = &'r [u8]> + use<'r, S> {
        let stream = self.source.stream;
        iter::once(self.input).chain(slices.into_iter().map(move |slice| stream.bytes(slice)))
    }

    fn next_timestamp(&mut self) -> Option<Counter> {
        self.decoder.counter()?;
        let before = self.slice.into_iter().chain(self.later);
        let unbroken = self.later.iter().zip(before);
        let unbroken = unbroken.take_while(|(_, before)| !matches!(before.end, End::Loss(_)));
        let rest = self.rest(unbroken.map(|(slice, _)| slice));
        self.decoder.next_timestamp(rest)
    }

    /// Fixes the context of the item in hand, and the code for the next.
    #[inline]
    fn settle(&mut self) {
        self.look_again();
        self.context = self.attribution.context(self.view.setting);
    }

    #[inline]
    fn look_again(&mut self) {
        let setting = self.attribution.setting();
        if setting != self.view.setting {
            self.log_change(setting.thread() != self.view.setting.thread(), setting.thread());
            self.view.setting = setting;
        }
    }

    #[cold]
    fn log_change(&self, is_new_thread: bool, thread: Option<Thread>) {
        if let Some((counter, thread)) = self.counter().zip(thread) {
            let (index, at) = (self.source.buffer.index(), self.attribution.describe(counter));
            let what = if is_new_thread { "runs" } else { "has new mappings" };
            log::debug!("buffer {index}: at {at}, thread {} {what}", thread.tid());
        }
    }

    fn gap(&self, error: hwtrace_pt::Error, view: &View<'_>) -> Gap {
        let reason = match error.kind() {
            ErrorKind::BadPacket => GapReason::BadPacket,
            ErrorKind::Overflow => GapReason::Overflow,
            ErrorKind::MissingCode => GapReason::MissingCode,
            ErrorKind::BadInstruction => GapReason::BadInstruction,
            ErrorKind::UnknownReturn => GapReason::UnknownReturn,
            ErrorKind::EndlessLoop => GapReason::EndlessLoop,
            _ => GapReason::Mismatch,
        };
        let file_offset = self.slice.and_then(|slice| {
            let behind = self.input.len() as u64 + (self.decoder.position() - error.offset());
            self.source.stream.file_offset_before_end(slice, behind)
        });
        Gap {
            time: self.attribution.time(self.counter()),
            cpu: self.source.buffer.cpu(),
            setting: view.setting,
            ip: error.ip().map(|ip| view.address(ip)),
            ..Gap::new(reason, file_offset)
        }
    }
}

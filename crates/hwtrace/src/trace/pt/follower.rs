//! Decodes a piece, with the code of the thread that runs as it is at each moment.

use std::iter;

use hwtrace_pt::flow::{Cache, Code, Decoder, Edge, Event, Step};
use hwtrace_pt::{BranchKind, ErrorKind};
use hwtrace_time::Counter;

use super::code::View;
use super::seams::{Piece, Seams};
use super::whereabouts::Whereabouts;
use crate::row::Context;
use crate::timeline::Domain;
use crate::trace::Slice;
use crate::trace::pieces::End;
use crate::{Address, Gap, GapReason, PtWriteRow, Recording, TraceBuffer};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Item {
    /// The follower's steps, which all lie in the space of this address.
    Walk(Address),
    /// An edge, with its address and its target.
    Edge(Edge, Option<Address>, Option<Address>),
    PtWrite(PtWriteRow),
    Gap(Gap),
}

#[derive(Debug)]
pub(crate) struct Follower<'r> {
    buffer: &'r TraceBuffer,
    /// The slice that `input` is the rest of, until its end has been dealt with.
    slice: Option<&'r Slice>,
    later: &'r [Slice],
    input: &'r [u8],
    decoder: Decoder,
    view: View<'r>,
    whereabouts: Whereabouts<'r>,
    seams: Seams,
    /// Whether the last event was a PSB that said where the core was. A start from there is no switch.
    is_at_psb: bool,
    /// The first slice with more than padding, until the decoder has found anything.
    unsynced: Option<&'r Slice>,
    /// When and where the last item happened.
    pub(crate) context: Context,
}

impl<'r> Follower<'r> {
    pub(crate) fn new(recording: &'r Recording<'r>, piece: Piece<'r>) -> Self {
        let mut whereabouts = Whereabouts::new(recording, piece.buffer);
        let (setting, kernel_start) = (whereabouts.setting(), piece.pt.kernel_start);
        let mut follower = Self {
            buffer: piece.buffer,
            slice: None,
            later: piece.slices,
            input: &[],
            decoder: Decoder::new(piece.pt.config),
            view: View { recording, kernel_start, setting, is_guest: false },
            context: whereabouts.context(setting),
            whereabouts,
            seams: Seams::of(&piece),
            is_at_psb: false,
            unsynced: piece.slices.iter().find(|slice| {
                slice.bytes(recording.data(), piece.buffer).iter().any(|&byte| byte != 0)
            }),
        };
        follower.begin_slice();
        follower.input = &follower.input[piece.skipped..];
        follower
    }

    #[inline]
    pub(crate) fn steps(&self) -> &[Step] {
        self.decoder.steps()
    }

    #[inline]
    pub(crate) fn counter(&self) -> Option<Counter> {
        self.whereabouts.counter
    }

    /// The next item, and whether it is this piece's to tell.
    #[inline]
    pub(crate) fn next(&mut self, cache: &mut Cache) -> Option<(Item, bool)> {
        let item = loop {
            if self.seams.is_done() {
                return None;
            }
            let item = match self.decoder.decode(&mut self.input, cache, &self.view) {
                Some(event) => self.interpret(event, cache),
                None if self.slice.is_some() => self.end_slice(),
                None if self.later.is_empty() => Some(self.lack_of_psb()?),
                None => self.begin_slice().map(|()| None)?,
            };
            if let Some(item) = item {
                break item;
            }
        };
        let is_branch = |edge: &Edge| edge.kind().is_some_and(|it| it != BranchKind::TraceStart);
        let is_told = self.seams.tells(|| match &item {
            Item::Walk(_) => self.decoder.steps().iter().any(|&step| is_branch(cache.edge(step))),
            Item::Edge(edge, ..) => is_branch(edge),
            Item::PtWrite(_) => false,
            Item::Gap(_) => true,
        });
        Some((item, is_told))
    }

    fn begin_slice(&mut self) -> Option<()> {
        let slice = self.later.split_off_first()?;
        (self.slice, self.input) =
            (Some(slice), slice.bytes(self.view.recording.data(), self.buffer));
        slice.give_reference(self.view.recording, self.buffer, &mut self.decoder);
        Some(())
    }

    fn end_slice(&mut self) -> Option<Item> {
        let End::Loss(gap) = &self.slice.take()?.end else { return None };
        match gap.reason {
            GapReason::Truncated => self.decoder.skip_loss(),
            // The holes lie somewhere before, and the bytes go on unbroken.
            GapReason::Partial => {}
            _ => self.decoder.seek_psb(),
        }
        let time = gap.time.max(self.whereabouts.time(self.counter()));
        Some(Item::Gap(Gap { time, setting: self.view.setting, ..**gap }))
    }

    fn lack_of_psb(&mut self) -> Option<Item> {
        let slice = self.unsynced.take()?;
        let chunk = self.buffer.chunks[slice.chunk].position().and_then(|it| it.file_offset());
        let file_offset = chunk.map(|chunk| chunk + slice.range.start as u64);
        Some(Item::Gap(Gap { cpu: self.buffer.cpu, ..Gap::new(GapReason::NoPsb, file_offset) }))
    }

    #[inline]
    fn interpret(&mut self, event: Event, cache: &Cache) -> Option<Item> {
        let (before, is_psb) = (self.view, matches!(event, Event::Sync { ip: Some(_), .. }));
        let was_at_psb = std::mem::replace(&mut self.is_at_psb, is_psb);
        self.view.is_guest = self.decoder.is_guest();
        let item = match event {
            Event::Walk => {
                let any = before.address(cache.edge(*self.steps().first()?).block().start);
                self.whereabouts.advance(&self.decoder, any.is_kernel());
                self.settle();
                Item::Walk(any)
            }
            Event::Edge(edge) => self.cross(edge, &before, was_at_psb),
            Event::PtWrite { ip, payload, .. } => {
                if self.decoder.is_walking() {
                    self.whereabouts.advance(&self.decoder, false);
                } else if ip.is_some_and(|ip| before.domain(ip) != Domain::User) {
                    self.whereabouts.advance(&self.decoder, false);
                    self.whereabouts.start_in_kernel(&self.decoder);
                } else {
                    let next = self.next_timestamp();
                    self.whereabouts.start_in_user_space(&self.decoder, next, ip);
                }
                self.settle();
                let (context, ip) = (self.context, ip.map(|ip| self.view.address(ip)));
                Item::PtWrite(PtWriteRow { context, counter: self.counter(), ip, payload })
            }
            Event::Sync { offset, ip, .. } => {
                let (domain, rest) = (ip.map(|ip| self.view.domain(ip)), self.rest(self.later));
                let next_psb = || self.decoder.next_psb_timestamp(rest);
                self.whereabouts.sync(&self.decoder, domain, next_psb);
                self.settle();
                self.seams.reach_psb(offset);
                self.unsynced = None;
                return None;
            }
            Event::Error(error) => {
                let next = self.next_timestamp();
                self.whereabouts.estimate(&self.decoder, next, "gap");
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
        let (decoder, whereabouts) = (&self.decoder, &mut self.whereabouts);
        match (from, to) {
            (None, Some(Domain::User)) if is_at_psb => whereabouts.advance(decoder, false),
            (None, Some(Domain::User)) => {
                whereabouts.start_in_user_space(decoder, next, edge.target());
            }
            (None, _) => {
                whereabouts.advance(decoder, is_at_psb);
                if !is_at_psb {
                    whereabouts.start_in_kernel(decoder);
                }
            }
            (Some(Domain::Kernel), Some(Domain::User)) => {
                whereabouts.estimate(decoder, next, "return to user space");
                whereabouts.leave_kernel(decoder);
            }
            _ => whereabouts.advance(decoder, from == Some(Domain::Kernel)),
        }
        // Another thread may have mapped it since our last timing packet.
        if let Some(target) = edge.target().filter(|_| from.is_some())
            && before.recording.timeline().mapping(self.view.address(target)).is_none()
        {
            whereabouts.look_ahead(decoder);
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
            self.whereabouts.switch(&self.decoder);
            self.look_again();
        }
        Item::Edge(edge, edge.ip().map(|ip| before.address(ip)), target)
    }

    /// The trace that has yet to be decoded, as far as the end of these later slices.
    fn rest<S: IntoIterator<Item = &'r Slice>>(
        &self,
        slices: S,
    ) -> impl Iterator<Item = &'r [u8]> + use<'r, S> {
        let (data, buffer) = (self.view.recording.data(), self.buffer);
        iter::once(self.input).chain(slices.into_iter().map(move |slice| slice.bytes(data, buffer)))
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
        self.context = self.whereabouts.context(self.view.setting);
    }

    #[inline]
    fn look_again(&mut self) {
        let setting = self.whereabouts.setting();
        if setting != self.view.setting {
            self.log_change(setting.thread() != self.view.setting.thread(), setting.thread());
            self.view.setting = setting;
        }
    }

    #[cold]
    fn log_change(&self, is_new_thread: bool, thread: Option<crate::Thread>) {
        if let Some((counter, thread)) = self.counter().zip(thread) {
            let (index, at) = (self.buffer.index, self.whereabouts.describe(counter));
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
            let chunk = self.buffer.chunks[slice.chunk].position()?.file_offset()?;
            Some(chunk + (slice.range.end as u64).saturating_sub(behind))
        });
        Gap {
            time: self.whereabouts.time(self.counter()),
            cpu: self.buffer.cpu,
            setting: view.setting,
            ip: error.ip().map(|ip| view.address(ip)),
            ..Gap::new(reason, file_offset)
        }
    }
}

impl Slice {
    /// TSC packets lack their top byte, which any count from the time of the recording has.
    pub(super) fn give_reference(
        &self,
        recording: &Recording<'_>,
        buffer: &TraceBuffer,
        decoder: &mut Decoder,
    ) {
        let stated = Some(Counter(buffer.chunks[self.chunk].reference)).filter(|it| it.0 != 0);
        let derived = || Some(recording.conversion()?.counter(recording.time_span()?.1));
        if let Some(reference) = stated.or_else(derived) {
            decoder.set_reference(reference);
        }
    }
}

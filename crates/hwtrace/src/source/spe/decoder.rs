//! SPE records, with their times and threads.

use std::num::NonZeroU32;
use std::ops::{Range, RangeInclusive};

use hwtrace_abi::{Pid, Tid};
use hwtrace_spe::{Decoder, ErrorKind, Record, RecordView, Records};
use hwtrace_time::{Counter, Time};

use super::namespace::context_of;
use crate::aux_trace::{End, Slice, Stream, TraceBuffer};
use crate::batch::{self, Columns, SpeOrigin, spe_time};
use crate::excerpt::Gate;
use crate::gap::{Gap, GapReason};
use crate::machine::{Axis, Machine};
use crate::row::Row;
use crate::source::piece::{Piece, Worker};
use crate::timeline::{Cursor, Domain, Period};

/// How many records are asked for a piece's first time. One damaged time must not decide it.
const SAMPLED_TIMES: usize = 3;
/// A gate judges this many records at a time, so that little is decoded past its end.
const GATED_STEP: usize = 256;
/// It fits a word when shifted as a conversion shifts.
const MAX_RUN_NANOS: u64 = u32::MAX as u64;

#[derive(Clone, Copy)]
pub(super) struct SpeStream<'r> {
    pub(super) stream: Stream<'r>,
    pub(super) machine: &'r Machine,
    pub(super) buffer: &'r TraceBuffer,
    /// Whether context packets hold the ids of another pid namespace than the side band's.
    pub(super) has_foreign_contexts: bool,
}

impl SpeStream<'_> {
    fn first_records(&self, slices: &[Slice]) -> impl Iterator<Item = Record> {
        let records = slices.iter().flat_map(|slice| Records::new(self.stream.bytes(slice)));
        // Damage is no reason to read far.
        records.take(4 * SAMPLED_TIMES).flatten().filter(|record| record.pc().is_some())
    }

    pub(super) fn first_time(&self, slices: &[Slice]) -> Option<Time> {
        self.first_records(slices).find_map(|it| spe_time(&it, self.machine.conversion.as_ref()))
    }

    /// The least and the greatest time among the first records of some slices.
    pub(super) fn first_times(&self, slices: &[Slice]) -> Option<(Time, Time)> {
        let times =
            self.first_records(slices).map(|it| spe_time(&it, self.machine.conversion.as_ref()));
        let times = Vec::from_iter(times.take(SAMPLED_TIMES));
        let whole = times.first_chunk::<SAMPLED_TIMES>()?;
        (*whole.iter().min()?).zip(*whole.iter().max()?)
    }
}

/// Whether the next packet is known to start a record. If not, stray payload may pass for packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Alignment {
    Sure,
    AfterDamage,
    /// At a wrapped ring's oldest bytes, where a part of a record is to be expected.
    Blind,
}

/// Some slices of one stream. Nothing carries over the end of a slice at which a record ends.
pub(super) struct SpePiece<'r> {
    stream: Stream<'r>,
    slices: &'r [Slice],
    /// The slices that have been begun since the last such end, and how many bytes they have.
    begun: Range<usize>,
    begun_bytes: u64,
    input: &'r [u8],
    decoder: Decoder,
    alignment: Alignment,
    attribution: Attribution<'r>,
    gate: Option<Gate<'r>>,
}

/// Finds a record's thread, once for each run of records that share it.
struct Attribution<'r> {
    source: SpeStream<'r>,
    cursor: Cursor<'r>,
    /// The latest time. Before there is one, the end of the recording stands in.
    moment: Time,
    /// The context packets and the time for which the batch's latest origin holds.
    contexts: [u32; 3],
    period: Period,
}

impl Attribution<'_> {
    /// Gives a record's time, and sees that the batch's latest origin is the record's.
    fn place(&mut self, record: &Record, origins: &mut Vec<SpeOrigin>) -> Option<Time> {
        let time = self.advance(record);
        if context_words(record) != self.contexts || !self.period.contains(self.moment) {
            origins.push(self.origin(record));
        }
        time
    }

    #[inline]
    fn advance(&mut self, record: &Record) -> Option<Time> {
        let machine = self.source.machine;
        let time = spe_time(record, machine.conversion.as_ref());
        self.moment = time.filter(|_| machine.axis == Axis::Time).unwrap_or(self.moment);
        time
    }

    /// Some counters, from that of the record just placed, for which its origin holds.
    ///
    /// Records are compared with these, and so need not have their times worked out.
    fn counters(&self, record: &Record) -> RangeInclusive<u64> {
        let (machine, first) = (self.source.machine, counter_word(record));
        let Some(clock) = machine.conversion.filter(|_| machine.axis == Axis::Time) else {
            return 0..=u64::MAX;
        };
        let nanos = self.period.last().0.saturating_sub(self.moment.0).min(MAX_RUN_NANOS);
        let ticks = ((nanos << clock.shift()) / u64::from(clock.mult())).saturating_sub(1);
        let last = first.saturating_add(ticks);
        // A short counter may wrap on the way.
        let [from, to] = [first, last].map(|it| clock.extend(Counter(it)).0);
        if first != 0 && to.checked_sub(from) == Some(last - first) {
            first..=last
        } else {
            first..=first
        }
    }

    fn origin(&mut self, record: &Record) -> SpeOrigin {
        let (SpeStream { buffer, has_foreign_contexts, .. }, now) = (self.source, self.moment);
        let contexts = [record.context_el1(), record.context_el2()];
        let mut period = Period::ALWAYS;
        let ids = match context_of(contexts) {
            Some(tid) if !has_foreign_contexts || tid == Tid(0) => Some((Pid::NONE, tid)),
            _ if now == Time::MAX => {
                period = Period::AT_THE_END;
                None
            }
            context => {
                let occupant = self.cursor.occupant(now);
                period = self.cursor.occupant_period().within(Period::BEFORE_THE_END);
                // To the side band, every task outside the recorder's namespace is 0.
                let is_outside = context.is_some() && matches!(occupant, Some((_, Tid(0))));
                if is_outside { Some((Pid::NONE, Tid::NONE)) } else { occupant }
            }
        };
        let ids = ids.unwrap_or((Pid::NONE, buffer.tid().unwrap_or(Tid::NONE)));
        let setting = self.cursor.setting(ids, now);
        self.contexts = context_words(record);
        self.period = period.within(self.cursor.setting_period());
        // A kernel that writes EL2's context runs at EL2, so that EL1 and its context are a guest's.
        let el1 = if matches!(contexts[1], Some(1..)) { Domain::Foreign } else { Domain::Kernel };
        let midr = buffer.midr().and_then(|midr| NonZeroU32::new(midr.0 as u32));
        SpeOrigin { cpu: buffer.cpu(), setting, midr, el1 }
    }
}

impl<'r> SpePiece<'r> {
    pub(super) fn new(source: SpeStream<'r>, slices: &'r [Slice], gate: Option<Gate<'r>>) -> Self {
        let cursor = Cursor::new(source.machine.timeline(), source.buffer.cpu());
        let (moment, contexts, period) = (Time::MAX, [0; 3], Period::NEVER);
        Self {
            stream: source.stream,
            slices,
            begun: 0..0,
            begun_bytes: 0,
            input: &[],
            decoder: Decoder::new(),
            alignment: Alignment::Sure,
            attribution: Attribution { source, cursor, moment, contexts, period },
            gate,
        }
    }

    /// Takes sound records with known layouts. Says whether it stopped after one that has no PC.
    fn decode_views(&mut self, out: &mut Columns<'r>, limit: usize) -> bool {
        let mut next = None;
        self.decoder.decode_views(&mut self.input, |view, _| next.replace(view).is_some());
        while let Some(first) = next {
            let record = self.decoder.layouts().record(first);
            if record.pc().is_none() {
                return true;
            }
            self.attribution.place(&record, &mut out.spe.origins);
            let (start, room) = (out.views.len(), limit.saturating_sub(out.cost() + 1));
            out.views.push(first);
            let counters = self.attribution.counters(&record);
            next =
                if room > 0 { self.decode_view_run(&mut out.views, counters, room) } else { None };
            let last = self.decoder.layouts().record(out.views[out.views.len() - 1]);
            self.attribution.advance(&last);
            out.push_spe(start);
        }
        false
    }

    /// Takes up to `room` records, which is not 0, that have the latest origin's contexts, a PC and one of these
    /// counters. Gives any other with a known layout that it came upon.
    #[inline(never)]
    fn decode_view_run(
        &mut self,
        views: &mut Vec<RecordView<'r>>,
        counters: RangeInclusive<u64>,
        mut room: usize,
    ) -> Option<RecordView<'r>> {
        let (first, span) = (*counters.start(), counters.end() - counters.start());
        let (contexts, mut other) = (self.attribution.contexts, None);
        self.decoder.decode_views(
            &mut self.input,
            // With plain `#[inline]` on this path, `report` of SPE runs 11% more instructions.
            #[inline(always)]
            |view, layouts| {
                let record = layouts.record(view);
                let ([el1, el2, has], counter) = (context_words(&record), counter_word(&record));
                let is_same = el1 == contexts[0] && el2 == contexts[1] && has == contexts[2];
                if !is_same || counter.wrapping_sub(first) > span {
                    other = Some(view);
                    return false;
                }
                views.push(view);
                room -= 1;
                room > 0
            },
        );
        other
    }

    /// Takes one record, error or slice's end. Says whether there may be more.
    fn step(&mut self, out: &mut Columns<'r>) -> bool {
        match (self.decoder.decode(&mut self.input), self.alignment) {
            (Some(Ok(record)), alignment) if is_whole(&record, alignment) => {
                self.alignment = Alignment::Sure;
                let time = self.attribution.place(&record, &mut out.spe.origins);
                out.push(out.spe.origins[out.spe.origins.len() - 1].row(record, time));
            }
            (Some(Ok(_)), Alignment::Sure) => out.push(self.cut_record()),
            (Some(Ok(_)), _) | (Some(Err(_)), Alignment::Blind) => {}
            (Some(Err(error)), _) => {
                if error.kind() == ErrorKind::BadPacket {
                    self.alignment = Alignment::AfterDamage;
                }
                out.push(Row::Gap(self.error_gap(error)));
            }
            (None, _) => {
                if let Some(gap) = self.end_slice() {
                    out.push(Row::Gap(gap));
                    return true;
                }
                let Some(slice) = self.slices.get(self.begun.end) else { return false };
                if let Some(gate) = &mut self.gate {
                    gate.enter(self.stream.written(gate.excerpt, slice));
                }
                self.begun.end += 1;
                self.begun_bytes += slice.len() as u64;
                if slice.starts_blind {
                    self.alignment = Alignment::Blind;
                }
                self.input = self.stream.bytes(slice);
            }
        }
        true
    }

    fn end_slice(&mut self) -> Option<Gap> {
        let slice =
            self.slices[self.begun.clone()].last().filter(|slice| slice.end != End::Open)?;
        let cut = self.decoder.finish().filter(|_| self.alignment != Alignment::Blind);
        let cut = cut.map(|error| self.error_gap(error));
        (self.begun.start, self.begun_bytes) = (self.begun.end, 0);
        (self.attribution.moment, self.alignment) = (Time::MAX, Alignment::Sure);
        let loss = self.stream.loss(slice);
        if let Some((gate, loss)) = self.gate.as_mut().zip(loss.as_ref()) {
            gate.enter_loss(loss);
        }
        loss.or(cut)
    }

    /// The gap for the record that was just read, which lacks its start.
    fn cut_record(&self) -> Row {
        Row::Gap(self.gap(GapReason::CutRecord, self.decoder.position() - 1))
    }

    fn error_gap(&self, error: hwtrace_spe::Error) -> Gap {
        let reason = match error.kind() {
            ErrorKind::CutRecord => GapReason::CutRecord,
            _ => GapReason::BadPacket,
        };
        self.gap(reason, error.offset())
    }

    fn gap(&self, reason: GapReason, offset: u64) -> Gap {
        let cpu = self.attribution.source.buffer.cpu();
        Gap { cpu, ..Gap::new(reason, self.file_offset(offset)) }
    }

    /// Where in the file an offset in the slices that have been begun lies.
    fn file_offset(&self, offset: u64) -> Option<u64> {
        // Counting back from the end keeps this short where they are many.
        let mut start = self.begun_bytes;
        let slice = self.slices[self.begun.clone()].iter().rev().find(|slice| {
            start -= slice.len() as u64;
            start <= offset
        })?;
        Some(self.stream.file_offset(slice)? + offset - start)
    }
}

/// A record's context packets, and whether it has those and a PC, in a form that is quick to compare.
#[inline]
fn context_words(record: &Record) -> [u32; 3] {
    let (filled, bit) = (record.zero_filled(), |has: bool, at: u32| u32::from(has) << at);
    let has_contexts =
        bit(record.context_el1().is_some(), 8) | bit(record.context_el2().is_some(), 9);
    let has = has_contexts | bit(record.pc().is_some(), 0);
    [filled.context_el1().unwrap_or(0), filled.context_el2().unwrap_or(0), has]
}

/// 0 if it has none, which is also what a core with no timer writes.
#[inline]
fn counter_word(record: &Record) -> u64 {
    record.zero_filled().counter().map_or(0, |counter| counter.0)
}

/// Hardware gives every record a PC and an operation, though not always as its first packets.
fn is_whole(record: &Record, alignment: Alignment) -> bool {
    record.pc().is_some() && (alignment == Alignment::Sure || record.operation().is_some())
}

impl<'r> Piece<'r> for SpePiece<'r> {
    fn first_key(&self) -> u64 {
        let source = &self.attribution.source;
        let key = |it: Record| {
            batch::key(spe_time(&it, source.machine.conversion.as_ref()), it.counter())
        };
        source.first_records(self.slices).next().map_or(0, key)
    }

    fn decode(&mut self, out: &mut Columns<'r>, limit: usize, _: &mut Worker<'_>) -> bool {
        out.spe.conversion = self.attribution.source.machine.conversion;
        out.spe.layouts.clone_from(self.decoder.layouts());
        self.attribution.period = Period::NEVER;
        out.is_folded &= self.gate.is_none();
        while out.cost() < limit {
            let (start, mut has_more) = (out.keys.len(), true);
            let goal = if self.gate.is_some() { limit.min(out.cost() + GATED_STEP) } else { limit };
            if self.alignment == Alignment::Sure && self.decode_views(out, goal) {
                out.push(self.cut_record());
            } else if out.cost() < goal && (self.gate.is_none() || out.keys.len() == start) {
                has_more = self.step(out);
            }
            if self.gate.as_mut().is_some_and(|gate| !out.pass(start, gate)) || !has_more {
                return false;
            }
            // If the layouts have been forgotten, the batch ends, since its views need the old ones.
            let (inherited, kept) = (self.decoder.layouts(), &mut out.spe.layouts);
            if inherited.known() < kept.known() {
                break;
            } else if inherited.known() > kept.known() {
                kept.clone_from(inherited);
            }
        }
        true
    }
}

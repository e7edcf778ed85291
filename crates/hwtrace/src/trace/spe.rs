//! Arm SPE records, with their times and threads.

use std::num::NonZeroU32;
use std::ops::ControlFlow;

use hwtrace_abi::{Cpu, Pid, Tid};
use hwtrace_data::PerfData;
use hwtrace_spe::{Decoder, ErrorKind, Midr, Record};
use hwtrace_time::{Conversion, Time};
use rustc_hash::FxHashMap;

use super::TraceBuffer;
use super::namespace::context_of;
use super::pieces::{End, Slice};
use crate::row::{Context, Source};
use crate::side_band::Axis;
use crate::timeline::{Cursor, Domain};
use crate::{Gap, GapReason, Recording, Row, SpeRow};

/// The bit of an SPE event's config that asks for timestamps.
pub(crate) const TS_ENABLE: u64 = 1;

const SAMPLED_TIMES: usize = 3;

/// The index of the event that asked for SPE trace.
pub(crate) fn spe_event(data: &PerfData<'_>) -> Option<usize> {
    data.events().iter().position(|event| {
        data.spe_info().is_some_and(|info| info.pmu == event.attr.pmu)
            || event.display_name(data.metadata()).starts_with("arm_spe")
    })
}

/// The kinds of core in a machine.
pub(super) struct Cores {
    by_cpu: FxHashMap<Cpu, Midr>,
    /// The one kind, if all are alike.
    common: Option<Midr>,
}

impl Cores {
    pub(super) fn of(data: &PerfData<'_>) -> Self {
        let cpus = data.spe_info().into_iter().flat_map(|info| &info.cpus);
        let by_cpu: FxHashMap<_, _> =
            cpus.filter_map(|cpu| Some((cpu.cpu, Midr(cpu.midr?)))).collect();
        let common = match by_cpu.values().min_by_key(|midr| midr.0) {
            Some(&first) => by_cpu.values().all(|midr| midr.same_core(first)).then_some(first),
            None => {
                let digits =
                    data.metadata().cpu_id.as_ref().and_then(|id| id.trim().strip_prefix("0x"));
                digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()).map(Midr)
            }
        };
        Self { by_cpu, common }
    }

    pub(super) fn midr(&self, cpu: Option<Cpu>) -> Option<Midr> {
        cpu.and_then(|cpu| self.by_cpu.get(&cpu).copied()).or(self.common)
    }
}

/// Whether the next packet is known to start a record. If not, stray payload may pass for packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Footing {
    Sure,
    AfterDamage,
    /// At a wrapped ring's oldest bytes, where a part of a record is to be expected.
    Blind,
}

/// The rows of some whole pieces of one buffer. Nothing carries over from one piece to the next.
#[derive(Debug)]
pub(crate) struct SpeRows<'r> {
    data: &'r PerfData<'r>,
    buffer: &'r TraceBuffer,
    /// The slices of the current piece that have been begun.
    begun: std::ops::Range<usize>,
    /// How many bytes those have.
    piece_length: u64,
    slices: &'r [Slice],
    input: &'r [u8],
    decoder: Decoder,
    footing: Footing,
    conversion: Option<Conversion>,
    axis: Axis,
    cursor: Cursor<'r>,
    /// The piece's latest time. Before it has one, the end of the recording stands in.
    moment: Time,
    midr: Option<NonZeroU32>,
    /// Whether context packets hold the ids of another pid namespace than the side band's.
    has_foreign_contexts: bool,
}

impl<'r> SpeRows<'r> {
    pub(crate) fn new(
        recording: &'r Recording<'r>,
        buffer: &'r TraceBuffer,
        slices: &'r [Slice],
    ) -> Self {
        Self {
            data: recording.data(),
            buffer,
            begun: 0..0,
            piece_length: 0,
            slices,
            input: &[],
            decoder: Decoder::new(),
            footing: Footing::Sure,
            conversion: recording.conversion(),
            axis: recording.side_band.axis,
            cursor: Cursor::new(recording.timeline(), buffer.cpu),
            moment: Time::MAX,
            midr: buffer.midr.and_then(|midr| NonZeroU32::new(midr.0 as u32)),
            has_foreign_contexts: recording.has_foreign_contexts(),
        }
    }

    /// The least and the greatest time among the first rows. One damaged time must not decide both.
    pub(crate) fn first_times(mut self) -> Option<(Time, Time)> {
        let mut times = Vec::new();
        _ = self.feed(|row| {
            times.extend(row.as_spe().map(SpeRow::time));
            if times.len() < SAMPLED_TIMES {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        let whole = times.first_chunk::<SAMPLED_TIMES>()?;
        (*whole.iter().min()?).zip(*whole.iter().max()?)
    }

    #[inline(always)]
    fn attribute(&mut self, record: Record) -> Row {
        // A core whose timer is not wired up writes 0, which would convert to a time far off.
        let counter = record.counter().filter(|counter| counter.0 != 0);
        let time = self
            .conversion
            .as_ref()
            .zip(counter)
            .map(|(conversion, counter)| conversion.time(counter));
        self.moment = time.filter(|_| self.axis == Axis::Time).unwrap_or(self.moment);
        // A kernel that writes EL2's context runs at EL2, so that EL1 and its context are a guest's.
        let is_at_el2 = matches!(record.context_el2(), Some(1..));
        let el1 = if is_at_el2 { Domain::Foreign } else { Domain::Kernel };
        let ids = match context_of(&record) {
            Some(tid) if !self.has_foreign_contexts || tid == Tid(0) => Some((Pid::NONE, tid)),
            _ if self.moment == Time::MAX => None,
            // To the side band, every task outside the recorder's namespace is 0.
            Some(_) if matches!(self.cursor.occupant(self.moment), Some((_, Tid(0)))) => {
                Some((Pid::NONE, Tid::NONE))
            }
            _ => self.cursor.occupant(self.moment),
        };
        let ids = ids.unwrap_or((Pid::NONE, self.buffer.tid.unwrap_or(Tid::NONE)));
        let context = Context::new(time, self.buffer.cpu, self.cursor.setting(ids, self.moment));
        Row::Spe(SpeRow { context, record, midr: self.midr, el1 })
    }

    /// Deals with all but a sound record in the middle of a slice.
    #[cold]
    fn next_slowly(
        &mut self,
        mut decoded: Option<Result<Record, hwtrace_spe::Error>>,
    ) -> Option<Row> {
        loop {
            match (decoded, self.footing) {
                (Some(Ok(record)), footing) if is_whole(&record, footing) => {
                    self.footing = Footing::Sure;
                    return Some(self.attribute(record));
                }
                (Some(Ok(_)), Footing::Sure) => {
                    let last_byte = self.decoder.position() - 1;
                    return Some(Row::Gap(self.gap(GapReason::CutRecord, last_byte)));
                }
                (Some(Ok(_)), _) | (Some(Err(_)), Footing::Blind) => {}
                (Some(Err(error)), _) => {
                    if error.kind() == ErrorKind::BadPacket {
                        self.footing = Footing::AfterDamage;
                    }
                    return Some(Row::Gap(self.error_gap(error)));
                }
                (None, _) => {
                    if let Some(gap) = self.end_slice() {
                        return Some(Row::Gap(gap));
                    }
                    let slice = self.slices.get(self.begun.end)?;
                    self.begun.end += 1;
                    self.piece_length += slice.range.len() as u64;
                    if slice.starts_blind {
                        self.footing = Footing::Blind;
                    }
                    self.input = slice.bytes(self.data, self.buffer);
                }
            }
            decoded = self.decoder.decode(&mut self.input);
        }
    }

    fn end_slice(&mut self) -> Option<Gap> {
        let end =
            &self.slices[self.begun.clone()].last().filter(|slice| slice.end != End::Open)?.end;
        let cut = self
            .decoder
            .finish()
            .filter(|_| self.footing != Footing::Blind)
            .map(|error| self.error_gap(error));
        (self.begun.start, self.piece_length) = (self.begun.end, 0);
        (self.moment, self.footing) = (Time::MAX, Footing::Sure);
        match end {
            End::Loss(gap) => Some(**gap),
            _ => cut,
        }
    }

    fn error_gap(&self, error: hwtrace_spe::Error) -> Gap {
        let reason = match error.kind() {
            ErrorKind::CutRecord => GapReason::CutRecord,
            _ => GapReason::BadPacket,
        };
        self.gap(reason, error.offset())
    }

    fn gap(&self, reason: GapReason, offset: u64) -> Gap {
        Gap { cpu: self.buffer.cpu, ..Gap::new(reason, self.file_offset(offset)) }
    }

    /// Where in the file an offset of the current piece lies.
    fn file_offset(&self, offset: u64) -> Option<u64> {
        // Counting back from the end keeps this short in a piece of many slices.
        let mut start = self.piece_length;
        let slice = self.slices[self.begun.clone()].iter().rev().find(|slice| {
            start -= slice.range.len() as u64;
            start <= offset
        })?;
        let chunk = self.buffer.chunks[slice.chunk].position()?.file_offset()?;
        Some(chunk + slice.range.start as u64 + offset - start)
    }
}

/// Hardware gives every record a PC and an operation, though not always as its first packets.
fn is_whole(record: &Record, footing: Footing) -> bool {
    record.pc().is_some() && (footing == Footing::Sure || record.operation().is_some())
}

impl Source for SpeRows<'_> {
    #[inline(always)]
    fn feed<B>(&mut self, mut sink: impl FnMut(&Row) -> ControlFlow<B>) -> ControlFlow<B> {
        // The two calls of `sink` stay apart, so that the usual row need never be put in memory.
        loop {
            match self.decoder.decode(&mut self.input) {
                Some(Ok(record)) if self.footing == Footing::Sure && record.pc().is_some() => {
                    sink(&self.attribute(record))?
                }
                other => match self.next_slowly(other) {
                    Some(row) => sink(&row)?,
                    None => return ControlFlow::Continue(()),
                },
            }
        }
    }
}

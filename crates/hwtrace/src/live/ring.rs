//! The trace of one ring that is still needed, and when each part of it was written.

use std::collections::VecDeque;

use hwtrace_abi::{Aux, AuxFlags};
use hwtrace_data::AuxChunk;
use hwtrace_time::Time;

use super::activity::{Activity, Event};
use super::held::Held;
use crate::excerpt::{BufferKey, Horizon, Resume};

/// PT that has been emitted is kept back to a PSB, but no further than this.
const MOST_TOLD_BYTES: usize = 16 << 20;
/// So many AUX records may wait for trace that has not come.
const MOST_WAITING: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Ring {
    chunks: VecDeque<Chunk>,
    /// The AUX records whose trace has not come, and where that ends.
    waiting: VecDeque<(Held, u64)>,
    /// When the latest trace was written.
    written: Option<Time>,
    pub(super) activity: Activity,
}

#[derive(Debug)]
struct Chunk {
    held: Held,
    key: BufferKey,
    /// Where it starts in its ring's stream and in the pipe, and its length.
    offset: u64,
    file_offset: u64,
    length: u64,
    /// The round in which it came.
    round: u64,
    /// When it was written, up to each distance from its start.
    marks: Vec<(u64, Time)>,
    /// The AUX records that end in it.
    records: Vec<Held>,
    /// Whether its rows had begun when rows were last taken, so that it is likely to stay for long.
    is_old: bool,
}

impl Chunk {
    fn end(&self) -> u64 {
        self.offset.saturating_add(self.length)
    }

    /// Says when the bytes up to a distance were written, if that is not known yet.
    fn mark(&mut self, distance: u64, written: Time) {
        if self.marks.last().is_none_or(|last| last.0 < distance) {
            self.marks.push((distance, written));
        }
    }

    fn is_marked(&self) -> bool {
        self.marks.last().is_some_and(|last| last.0 == self.length)
    }

    fn is_begun(&self, horizon: Horizon) -> bool {
        self.marks.first().is_some_and(|first| horizon.covers_all(first.1))
    }
}

impl Ring {
    /// `earliest` is the first time that no horizon has covered yet.
    pub(super) fn push_chunk(&mut self, held: Held, chunk: &AuxChunk, round: u64, earliest: Time) {
        let length = held.record.entry().payload().len() as u64;
        let file_offset = chunk.position().and_then(|it| it.file_offset()).unwrap_or(0);
        let (key, offset) = ((chunk.buffer, chunk.cpu), chunk.offset);
        let (marks, records, is_old) = Default::default();
        let chunk = Chunk { held, key, offset, file_offset, length, round, marks, records, is_old };
        self.chunks.push_back(chunk);
        self.pair(earliest);
    }

    pub(super) fn push_record(&mut self, mut held: Held, aux: Aux, earliest: Time) {
        held.time = held.time.max(earliest);
        self.activity.is_snapshot |= aux.flags.contains(AuxFlags::OVERWRITE);
        self.waiting.push_back((held, aux.offset.saturating_add(aux.size)));
        if aux.size == 0 && self.chunks.is_empty() {
            self.activity.push(self.waiting[self.waiting.len() - 1].0.time, Event::Reported);
        }
        self.pair(earliest);
    }

    /// Gives AUX records to the chunks in which they end. A snapshot's offsets do not tell that.
    fn pair(&mut self, earliest: Time) {
        while let Some((&(ref held, end), last)) = self.waiting.front().zip(self.chunks.back())
            && end <= last.end()
            && !self.activity.is_snapshot
        {
            let written = held.time.max(earliest).max(self.written.unwrap_or(Time::MIN));
            let later = self.chunks.iter().rev().take_while(|chunk| chunk.offset >= end).count();
            let index = self.chunks.len().saturating_sub(later + 1);
            let unmarked = self.chunks.range_mut(..index).rev().take_while(|it| !it.is_marked());
            unmarked.for_each(|chunk| chunk.mark(chunk.length, written));
            let chunk = &mut self.chunks[index];
            if end > chunk.offset {
                chunk.mark(chunk.length.min(end - chunk.offset), written);
            }
            chunk.records.extend(self.waiting.pop_front().map(|(held, _)| held));
            self.written = Some(written);
            self.activity.push(written, Event::Reported);
        }
    }

    /// Dates what came before a round and has had no AUX record. Gives that time, if it was needed.
    pub(super) fn expire(&mut self, round: u64, now: Time) -> Option<Time> {
        let (written, mut is_needed) = (now.max(self.written.unwrap_or(now)), false);
        let unmarked = self.chunks.iter_mut().rev().take_while(|chunk| !chunk.is_marked());
        for chunk in unmarked.filter(|chunk| chunk.round < round) {
            // What is left of a chunk that has had one is most often padding.
            if chunk.marks.is_empty() {
                self.activity.push(written, Event::Reported);
            }
            is_needed |= chunk.marks.last().is_none_or(|last| chunk.length - last.0 >= 8);
            chunk.mark(chunk.length, written);
        }
        if is_needed {
            self.written = Some(written);
        }
        is_needed.then_some(written)
    }

    /// Whether trace has been reported that has not come.
    pub(super) fn awaits_trace(&self) -> bool {
        !self.waiting.is_empty() && !self.chunks.is_empty()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.chunks.is_empty() && self.waiting.is_empty() && self.activity.is_over()
    }

    fn aux_records(&self) -> impl Iterator<Item = &Held> {
        let paired = self.chunks.iter().flat_map(|chunk| &chunk.records);
        paired.chain(self.waiting.iter().map(|(held, _)| held))
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &Held> {
        self.chunks.iter().map(|chunk| &chunk.held).chain(self.aux_records())
    }

    /// As [`Excerpt::marks`](crate::excerpt::Excerpt::marks), in no order.
    pub(super) fn marks(&self) -> impl Iterator<Item = (u64, Time)> {
        let of_trace = self.chunks.iter().flat_map(|chunk| {
            let rest = (!chunk.is_marked()).then_some((chunk.length, Time::MAX));
            let marks = chunk.marks.iter().copied().chain(rest);
            marks.map(|(distance, time)| (chunk.file_offset + distance.max(1), time))
        });
        let of_records = self.aux_records().filter_map(|it| Some((it.file_offset()? + 1, it.time)));
        of_trace.chain(of_records)
    }

    /// When its trace and its AUX records were written, as far as that is known.
    pub(super) fn times(&self) -> impl Iterator<Item = Time> {
        let of_trace = self.chunks.iter().flat_map(|chunk| &chunk.marks).map(|mark| mark.1);
        of_trace.chain(self.aux_records().map(|held| held.time))
    }

    /// The bytes of the chunks that a horizon has not begun on.
    pub(super) fn pending_bytes(&self, horizon: Horizon) -> usize {
        let pending = self.chunks.iter().filter(|chunk| !chunk.is_begun(horizon));
        pending.map(|chunk| chunk.held.record.size()).sum()
    }

    /// Since when the side band is needed for the trace that a horizon does not cover.
    pub(super) fn needs_since(&self, horizon: Horizon) -> Option<Time> {
        let is_busy = self.activity.is_tracing() || self.written >= Some(horizon.until);
        let emitted = self.times().filter(|&time| horizon.covers_all(time)).max();
        is_busy.then_some(emitted.unwrap_or(Time::MIN))
    }

    pub(super) fn key(&self) -> Option<BufferKey> {
        self.chunks.back().map(|chunk| chunk.key)
    }

    /// Drops what has been emitted. The last of that stays, to show whether the rest joins on to it.
    ///
    /// With `resume`, it is PT, which can be decoded only from there or else from its start.
    pub(super) fn forget(&mut self, horizon: Horizon, resume: Option<Option<&Resume>>) {
        let emitted =
            self.chunks.iter().skip(1).take_while(|chunk| chunk.is_begun(horizon)).count();
        let mut bytes: usize = self.chunks.range(..emitted).map(|it| it.held.record.size()).sum();
        for _ in 0..emitted {
            let is_needed = |resume: Option<&Resume>| {
                resume.is_none_or(|resume| resume.file_offset < self.chunks[1].file_offset)
            };
            if resume.is_some_and(is_needed) && bytes <= MOST_TOLD_BYTES {
                break;
            }
            bytes -= self.chunks.pop_front().map_or(0, |chunk| chunk.held.record.size());
        }
        while self.waiting.len() > MOST_WAITING && horizon.covers_all(self.waiting[0].0.time) {
            self.waiting.pop_front();
        }
        self.waiting.iter_mut().for_each(|(held, _)| held.record.detach());
        for chunk in &mut self.chunks {
            if chunk.is_begun(horizon) && std::mem::replace(&mut chunk.is_old, true) {
                let all = chunk.records.iter_mut().chain([&mut chunk.held]);
                all.for_each(|held| held.record.detach());
            }
        }
    }
}

//! The one pass that opening makes over the records. It finds the sound ones among any damage.

use std::ops::Range;

use hwtrace_abi::{Endian, RawRecord, RecordType};

use crate::entries::Source;
use crate::index::Index;
use crate::layout::Ending;
use crate::{Entry, Position, Warning, framing, limits};

/// A pass over one part.
pub(crate) struct Scan<'index> {
    index: &'index mut Index,
    endian: Endian,
    pub(crate) extents: Vec<Range<usize>>,
    pub(crate) compressed_records: usize,
    pub(crate) has_split_records: bool,
}

impl<'index> Scan<'index> {
    pub(crate) fn new(index: &'index mut Index, endian: Endian) -> Self {
        Self { index, endian, extents: Vec::new(), compressed_records: 0, has_split_records: false }
    }

    /// Walks the records from `start` to the end of `bytes`, stepping over damage.
    pub(crate) fn records(&mut self, bytes: &[u8], start: Position, ending: Ending) {
        let at = |offset| Position { offset, ..start };
        let mut offset = start.offset;
        let last_words = loop {
            let (stop, overrun) = self.sound_records(bytes, at(offset));
            let resume = self.resume_after(bytes, at(stop), overrun, ending);
            // Trace is worth having even if its end is missing.
            let end = overrun.map_or(stop, |raw| {
                let end = resume.unwrap_or(bytes.len());
                self.take(&Entry::new(at(stop), raw, &bytes[stop..end]));
                end
            });
            self.extents.extend(Some(offset..end).filter(|extent| !extent.is_empty()));
            let damaged =
                |end: usize| Warning::Damaged { position: at(stop), length: (end - stop) as u64 };
            if let Some(resume) = resume {
                self.index.warnings.push(damaged(resume));
                offset = resume;
                continue;
            }
            let is_cut = overrun.is_some() || framing::is_cut_record(&bytes[stop..], self.endian);
            break match ending {
                Ending::Unfinished => Warning::Unfinished(at(end)),
                Ending::Cut => Warning::Cut(at(end)),
                _ if stop == bytes.len() => return,
                Ending::Open if is_cut => Warning::Cut(at(end)),
                Ending::Open if start.source == Source::MainFile => Warning::TrailingBytes(at(end)),
                Ending::Open | Ending::Declared => damaged(bytes.len()),
            };
        };
        self.index.warnings.push(last_words);
    }

    /// Takes records while they are sound. Returns the offset at which they stop, and the record
    /// there if all that is wrong with it is a payload that overruns the bytes.
    fn sound_records<'a>(
        &mut self,
        bytes: &'a [u8],
        mut position: Position,
    ) -> (usize, Option<RawRecord<'a>>) {
        while let Some(raw) = framing::record_at(&bytes[position.offset..], self.endian) {
            let entry = Entry::new(position, raw, &bytes[position.offset..]);
            if (entry.payload.len() as u64) < framing::payload_length(&raw) {
                return (position.offset, Some(raw));
            }
            self.take(&entry);
            position.offset += entry.size();
        }
        (position.offset, None)
    }

    fn resume_after(
        &mut self,
        bytes: &[u8],
        stop: Position,
        overrun: Option<RawRecord<'_>>,
        ending: Ending,
    ) -> Option<usize> {
        let exact_end = ending == Ending::Declared;
        // Trace is regular enough to pass for records, so do not search what was merely cut.
        let is_cut_trace = !exact_end && overrun.as_ref().is_some_and(framing::has_likely_payload);
        if is_cut_trace {
            return None;
        }
        let from = stop.offset + overrun.map_or(1, |raw| raw.size());
        let resume = framing::next_run(bytes, from, self.endian, exact_end)?;
        if self.index.resumptions == limits::RESUMPTIONS {
            self.index.warnings.push(Warning::TooMuchDamage(stop));
            return None;
        }
        self.index.resumptions += 1;
        Some(resume)
    }

    #[inline]
    fn take(&mut self, entry: &Entry<'_>) {
        match entry.raw.kind() {
            RecordType::SAMPLE | RecordType::SWITCH | RecordType::SWITCH_CPU_WIDE => {}
            RecordType::COMPRESSED | RecordType::COMPRESSED2 => self.compressed_records += 1,
            RecordType::SIMPLEPERF_SPLIT => self.has_split_records = true,
            _ => self.index.take(entry),
        }
    }
}

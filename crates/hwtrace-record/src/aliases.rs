//! Lets events that were opened after the header was written pass for those that it lists.
//!
//! No form of the file can be told of a new id, and readers drop the samples of one that is unknown.

use hwtrace_abi::{Attr, Endian, EventId, RawRecord, ReadFormat, RecordType, SampleType};

/// The fields, of one word each, that our samples may have before their counters.
const BEFORE_COUNTERS: SampleType = SampleType::IDENTIFIER
    .union(SampleType::IP)
    .union(SampleType::TID)
    .union(SampleType::TIME)
    .union(SampleType::ADDR)
    .union(SampleType::CPU)
    .union(SampleType::PERIOD);

#[derive(Debug, Default)]
pub(crate) struct Aliases {
    events: Vec<Alias>,
    /// Where the trace of the ring's earlier events ended.
    pub(crate) aux_start: u64,
    translated: Vec<u8>,
}

#[derive(Debug)]
struct Alias {
    real: u64,
    listed: u64,
    sample_type: SampleType,
    read_format: ReadFormat,
}

impl Aliases {
    pub(crate) fn add(&mut self, real: EventId, listed: EventId, attr: &Attr) {
        let Attr { sample_type, read_format, .. } = *attr;
        self.events.push(Alias { real: real.0, listed: listed.0, sample_type, read_format });
    }

    pub(crate) fn listed(&self, real: EventId) -> EventId {
        find(&self.events, real.0).map_or(real, |alias| EventId(alias.listed))
    }

    /// These whole records, with the listed ids.
    pub(crate) fn translate<'a>(&'a mut self, records: &'a [u8]) -> &'a [u8] {
        if self.events.is_empty() {
            return records;
        }
        records.clone_into(&mut self.translated);
        let mut rest = &mut self.translated[..];
        while let Ok((kind, size)) =
            RawRecord::parse(rest, Endian::NATIVE).map(|raw| (raw.kind(), raw.size()))
        {
            let record;
            (record, rest) = rest.split_at_mut(size);
            let (words, _) = record[RawRecord::HEADER_SIZE..].as_chunks_mut();
            if let (RecordType::AUX, [offset, ..]) = (kind, &mut *words) {
                *offset = u64::from_ne_bytes(*offset).wrapping_add(self.aux_start).to_ne_bytes();
            }
            rename(&self.events, kind, words);
        }
        &self.translated
    }
}

fn find(events: &[Alias], real: u64) -> Option<&Alias> {
    events.iter().find(|alias| alias.real == real)
}

fn rename(events: &[Alias], kind: RecordType, words: &mut [[u8; 8]]) {
    let rename_at = |words: &mut [[u8; 8]], index: usize| {
        let word = words.get_mut(index)?;
        let alias = find(events, u64::from_ne_bytes(*word))?;
        *word = alias.listed.to_ne_bytes();
        Some(alias)
    };
    if kind != RecordType::SAMPLE {
        let in_body: &[usize] = match kind {
            RecordType::LOST => &[0],
            RecordType::THROTTLE | RecordType::UNTHROTTLE => &[1, 2],
            _ => &[],
        };
        for &index in in_body.iter().chain(&[words.len().wrapping_sub(1)]) {
            rename_at(words, index);
        }
        return;
    }
    let Some(alias) = rename_at(words, 0).filter(|it| it.sample_type.contains(SampleType::READ))
    else {
        return;
    };
    // A counter is a value, an id and perhaps a loss. A group's follow their number.
    let start = (alias.sample_type & BEFORE_COUNTERS).bits().count_ones() as usize;
    let stride = 2 + usize::from(alias.read_format.contains(ReadFormat::LOST));
    let (first, count) = match words.get(start) {
        Some(&count) if alias.read_format.contains(ReadFormat::GROUP) => {
            (start + 1, u64::from_ne_bytes(count) as usize)
        }
        _ => (start, 1),
    };
    for index in (first + 1..words.len()).step_by(stride).take(count) {
        rename_at(words, index);
    }
}

#[cfg(test)]
mod tests {
    use hwtrace_abi::Misc;

    use super::*;

    fn record(kind: RecordType, words: &[u64]) -> Vec<u8> {
        let body: Vec<u8> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        let mut bytes = Vec::new();
        RawRecord::new(kind, Misc::empty(), &body, Endian::NATIVE).encode(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn every_id_changes_and_no_other_word_with_its_value() {
        let mut attr = Attr::default();
        attr.sample_type = SampleType::IDENTIFIER | SampleType::IP | SampleType::READ;
        attr.read_format = ReadFormat::GROUP | ReadFormat::ID | ReadFormat::LOST;
        let mut aliases = Aliases { aux_start: 100, ..Aliases::default() };
        aliases.add(EventId(7), EventId(1), &attr);
        aliases.add(EventId(8), EventId(2), &attr);
        let records = |a, b, offset| {
            let sample = record(RecordType::SAMPLE, &[a, 7, 2, 8, a, 7, 7, b, 8, 7, 7]);
            let lost = record(RecordType::LOST, &[a, 7, 7, b]);
            [sample, lost, record(RecordType::AUX, &[offset, 7, 0, a])].concat()
        };
        assert_eq!(aliases.translate(&records(7, 8, 7)), records(1, 2, 107));
    }
}

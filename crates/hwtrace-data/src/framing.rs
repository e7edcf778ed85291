//! Tells records from the bytes that damage leaves among them.

use hwtrace_abi::{Endian, RawRecord, Reader, RecordType};

/// How many sound records in a row show that we are in step again.
const CONVINCING_RUN: usize = 3;
/// An MMAP2 record with the longest path and trailer. Other side band is rarely longer.
const LONGEST_MMAP: usize = 72 + 4096 + 48;
/// perf's TRACING_DATA record, with the padding that newer versions add.
const BARE_TRACING_DATA: usize = 16;

/// The length of the bytes that follow a record without being counted in its size.
#[inline]
pub(crate) fn payload_length(record: &RawRecord<'_>) -> u64 {
    match record.kind() {
        RecordType::AUXTRACE => record.reader().u64("size").unwrap_or(0),
        RecordType::TRACING_DATA if !holds_tracing_data(record) => {
            record.reader().u32("size").map_or(0, u64::from)
        }
        _ => 0,
    }
}

/// Whether a record has the text within it, as simpleperf's does. perf's is followed by the text.
pub(crate) fn holds_tracing_data(record: &RawRecord<'_>) -> bool {
    record.kind() == RecordType::SIMPLEPERF_TRACING_DATA || record.size() > BARE_TRACING_DATA
}

/// Whether a tool could have meant the length that the record gives for its payload.
pub(crate) fn has_likely_payload(record: &RawRecord<'_>) -> bool {
    u32::try_from(payload_length(record)).is_ok_and(|length| length.is_multiple_of(8))
}

/// The record at the start of `bytes`, if it is whole and looks like one.
#[inline]
pub(crate) fn record_at(bytes: &[u8], endian: Endian) -> Option<RawRecord<'_>> {
    let record = RawRecord::parse(bytes, endian).ok()?;
    let in_step = || match &bytes[record.size()..] {
        [] => true,
        rest => known_record(rest, endian).is_some(),
    };
    let plausible = match record.kind().0 {
        0 => false,
        _ if is_known(&record) => true,
        // The kernel and perf number new records upward from the ones that we know.
        1..=255 if record.size().is_multiple_of(8) => true,
        _ => in_step(),
    };
    plausible.then_some(record)
}

/// Whether `bytes` could be the start of a record whose end is missing.
pub(crate) fn is_cut_record(bytes: &[u8], endian: Endian) -> bool {
    let kind = Reader::new(bytes, endian).u32("type").map(RecordType);
    let is_cut = matches!(RawRecord::parse(bytes, endian), Err(hwtrace_abi::Error::Cut(_)));
    is_cut && kind.map_or(true, |kind| kind.name().is_some())
}

/// The first offset, from `from` on, at which sound records start again.
///
/// With `exact_end`, the bytes are known to end with a record, so that a short run which ends
/// there also counts.
pub(crate) fn next_run(
    bytes: &[u8],
    from: usize,
    endian: Endian,
    exact_end: bool,
) -> Option<usize> {
    let starts_run = |&start: &usize| {
        let first = known_record(&bytes[start..], endian).filter(|(first, _)| is_typical(first));
        let Some((_, mut rest)) = first else { return false };
        for _ in 1..CONVINCING_RUN {
            match known_record(rest, endian) {
                Some((_, after)) => rest = after,
                None => return exact_end && rest.is_empty(),
            }
        }
        true
    };
    // Records can lie at any offset, as some sizes are not multiples of 8.
    (from..bytes.len()).find(starts_run)
}

/// The record of a known type that starts `bytes`, and what follows it and its payload.
#[inline]
fn known_record(bytes: &[u8], endian: Endian) -> Option<(RawRecord<'_>, &[u8])> {
    let record = RawRecord::parse(bytes, endian).ok().filter(is_known)?;
    let rest = bytes[record.size()..].get(usize::try_from(payload_length(&record)).ok()?..)?;
    Some((record, rest))
}

#[inline]
fn is_known(record: &RawRecord<'_>) -> bool {
    // Old kernels and simpleperf leave some records at a multiple of 4, and tools at any size.
    let kind = record.kind();
    kind.name().is_some()
        && (record.size().is_multiple_of(4) || !kind.is_kernel() || name_offset(kind).is_some())
}

/// Stricter than [`is_known`], since stray bytes need only end where a real record starts.
fn is_typical(record: &RawRecord<'_>) -> bool {
    (record.size().is_multiple_of(8) || has_unpadded_name(record))
        && (record.size() <= LONGEST_MMAP || record.kind() == RecordType::SAMPLE)
}

fn has_unpadded_name(record: &RawRecord<'_>) -> bool {
    let name = name_offset(record.kind()).and_then(|offset| record.body().get(offset..));
    matches!(name, Some([name @ .., 0]) if !name.contains(&0))
}

/// Where the name starts in the records that hiperf ends right after its NUL, with no padding.
fn name_offset(kind: RecordType) -> Option<usize> {
    match kind {
        RecordType::COMM => Some(8),
        RecordType::MMAP => Some(32),
        RecordType::MMAP2 => Some(64),
        _ => None,
    }
}

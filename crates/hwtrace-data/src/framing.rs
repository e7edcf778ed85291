//! Tells records from the bytes that damage leaves among them.

use hwtrace_abi::{Endian, RawRecord, Reader, RecordType};

/// How many sound records in a row show that we are in step again.
const CONVINCING_RUN: usize = 3;

/// The length of the bytes that follow a record without being counted in its size.
#[inline]
pub(crate) fn payload_length(record: &RawRecord<'_>) -> usize {
    let length = match record.kind() {
        RecordType::AUXTRACE => record.reader().u64("size"),
        RecordType::TRACING_DATA => record.reader().u32("size").map(u64::from),
        _ => return 0,
    };
    length.map_or(0, |length| usize::try_from(length).unwrap_or(usize::MAX))
}

/// The record at the start of `bytes`, if it is whole and looks like one.
#[inline]
pub(crate) fn record_at(bytes: &[u8], endian: Endian) -> Option<RawRecord<'_>> {
    let record = RawRecord::parse(bytes, endian).ok()?;
    let kind = record.kind();
    let in_step = || match &bytes[record.size()..] {
        [] => true,
        rest => known_record_size(rest, endian).is_some(),
    };
    let plausible = match kind.0 {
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

/// The first offset past `from` at which sound records start again.
///
/// With `exact_end`, the bytes are known to end with a record, so that a short run which ends
/// there also counts.
pub(crate) fn resume_after(
    bytes: &[u8],
    from: usize,
    endian: Endian,
    exact_end: bool,
) -> Option<usize> {
    let starts_run = |&start: &usize| {
        let mut rest = &bytes[start..];
        for _ in 0..CONVINCING_RUN {
            match known_record_size(rest, endian) {
                Some(size) => rest = &rest[size..],
                None => return exact_end && rest.is_empty(),
            }
        }
        true
    };
    (from + 8..bytes.len()).step_by(8).find(starts_run)
}

fn known_record_size(bytes: &[u8], endian: Endian) -> Option<usize> {
    let record = RawRecord::parse(bytes, endian).ok().filter(is_known)?;
    record.size().checked_add(payload_length(&record)).filter(|&size| size <= bytes.len())
}

#[inline]
fn is_known(record: &RawRecord<'_>) -> bool {
    // Old kernels and simpleperf leave some records at a multiple of 4, and tools at any size.
    record.kind().name().is_some()
        && (!record.kind().is_kernel() || record.size().is_multiple_of(4))
}

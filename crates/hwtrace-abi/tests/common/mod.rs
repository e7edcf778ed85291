#![allow(dead_code, reason = "each test file uses its own share")]

#[macro_use]
mod lay;

use hwtrace_abi::{Attr, Endian, RawRecord, Record, SampleType};

pub(crate) use lay::*;

pub(crate) fn record(e: Endian, kind: u32, misc: u16, body: &[u8]) -> Vec<u8> {
    bytes![e; kind, misc, u16::try_from(8 + body.len()).unwrap(), body]
}

pub(crate) fn sampling(sample_type: u64) -> Attr {
    let mut attr = Attr::default();
    attr.sample_type = SampleType::from_bits_retain(sample_type);
    attr
}

pub(crate) fn parse<'a>(bytes: &'a [u8], attr: &Attr, e: Endian) -> Record<'a> {
    Record::parse(&RawRecord::parse(bytes, e).unwrap(), attr).unwrap()
}

pub(crate) fn encode(record: &Record<'_>, attr: &Attr, e: Endian) -> Vec<u8> {
    let mut bytes = Vec::new();
    record.encode(attr, e, &mut bytes).unwrap();
    bytes
}

/// Parses a record, and checks that it encodes to the same bytes.
#[track_caller]
pub(crate) fn both_ways<'a>(bytes: &'a [u8], attr: &Attr, e: Endian) -> Record<'a> {
    let record = parse(bytes, attr, e);
    assert_eq!(encode(&record, attr, e), bytes, "{record:?}");
    record
}

#![allow(dead_code, reason = "each test file uses its own share")]

use hwtrace_abi::{Attr, Endian, RawRecord, Record, SampleType};

pub(crate) const BOTH: [Endian; 2] = [Endian::Little, Endian::Big];

/// Joins numbers and byte strings, with no help from the code under test.
macro_rules! bytes {
    ($endian:expr; $($value:expr),* $(,)?) => {
        [$($crate::common::Lay::lay(&$value, $endian)),*].concat()
    };
}

pub(crate) trait Lay {
    fn lay(&self, endian: Endian) -> Vec<u8>;
}

macro_rules! numbers {
    ($($int:ty),*) => {$(
        impl Lay for $int {
            fn lay(&self, endian: Endian) -> Vec<u8> {
                match endian {
                    Endian::Little => self.to_le_bytes().into(),
                    Endian::Big => self.to_be_bytes().into(),
                }
            }
        }
    )*};
}

numbers!(u8, u16, u32, u64);

impl<T: Lay> Lay for [T] {
    fn lay(&self, endian: Endian) -> Vec<u8> {
        self.iter().flat_map(|item| item.lay(endian)).collect()
    }
}

impl<T: Lay, const N: usize> Lay for [T; N] {
    fn lay(&self, endian: Endian) -> Vec<u8> {
        self[..].lay(endian)
    }
}

impl<T: Lay> Lay for Vec<T> {
    fn lay(&self, endian: Endian) -> Vec<u8> {
        self[..].lay(endian)
    }
}

impl<T: Lay + ?Sized> Lay for &T {
    fn lay(&self, endian: Endian) -> Vec<u8> {
        T::lay(self, endian)
    }
}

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

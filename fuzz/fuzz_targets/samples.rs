//! The parts are a byte order, an attr and a record. What parses must survive the other byte order.

#![no_main]

use hwtrace::abi::{Attr, Body, Endian, Origin, RawRecord, Reader, Record};
use hwtrace_fuzz::{padded, parts};

const ORDERS: [Endian; 2] = [Endian::Little, Endian::Big];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [settings, attr, record] = parts(input);
    let order = ORDERS[padded::<1>(settings)[0] as usize % 2];
    let Ok(attr) = Attr::parse(&mut Reader::new(attr, order)) else { return };
    let Ok(raw) = RawRecord::parse(record, order) else { return };
    let Ok(record) = Record::parse(&raw, &attr) else { return };
    assert_eq!(Origin::parse(&raw, &attr), Ok(record.origin));
    if matches!(record.body, Body::Sample(sample) if sample.damage.is_some()) {
        return;
    }
    let encode = |record: &Record<'_>, order| {
        let mut bytes = Vec::new();
        record.encode(&attr, order, &mut bytes).unwrap();
        bytes
    };
    // Encoding pads, so compare from the first encoding on.
    let encoded = ORDERS.map(|order| encode(&record, order));
    let [little, big] = [0, 1].map(|index| {
        Record::parse(&RawRecord::parse(&encoded[index], ORDERS[index]).unwrap(), &attr).unwrap()
    });
    assert_eq!(little, big);
    assert_eq!(encode(&little, Endian::Big), encoded[1]);
});

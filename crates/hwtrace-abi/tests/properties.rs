//! Arbitrary bytes under arbitrary attrs.

mod common;

use common::{BOTH, Lay, encode, parse, sampling};
use hwtrace_abi::*;
use proptest::prelude::*;

/// Mostly small numbers, so that counts and lengths often fit.
fn words() -> impl Strategy<Value = Vec<u64>> {
    let word = prop_oneof![8 => 0..3u64, 1 => Just(8), 1 => Just(u64::MAX), 1 => any::<u64>()];
    prop::collection::vec(word, 0..60)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn whatever_parses_keeps_its_meaning_in_either_byte_order(
        kind in prop_oneof![Just(9u32), 0..24u32],
        misc in any::<u16>(),
        words in words(),
        (fields, flags, read, branches) in any::<(u64, u64, u64, u64)>(),
        e in prop::sample::select(&BOTH[..]),
    ) {
        let mut attr = sampling(fields);
        attr.flags = AttrFlags::from_bits_retain(flags);
        attr.read_format = ReadFormat::from_bits_retain(read);
        attr.branch_sample_type = BranchSampleType::from_bits_retain(branches);
        (attr.sample_regs_user, attr.sample_regs_intr) = (fields >> 60, flags >> 60);
        let body = words.lay(e);
        let raw = RawRecord::new(RecordType(kind), Misc::from_bits_retain(misc), &body, e);
        let Ok(record) = Record::parse(&raw, &attr) else { return Ok(()) };
        prop_assert_eq!(Origin::parse(&raw, &attr), Ok(record.origin));
        prop_assert_eq!(raw.event_id(&attr).is_some(), record.origin.id.is_some());
        if matches!(record.body, Body::Sample(sample) if sample.damage.is_some()) {
            return Ok(());
        }
        // Encoding pads, so compare from the first encoding on.
        let encoded = BOTH.map(|e| encode(&record, &attr, e));
        let [little, big] = [0, 1].map(|index| parse(&encoded[index], &attr, BOTH[index]));
        prop_assert_eq!(little, big);
        prop_assert_eq!(&encode(&little, &attr, Endian::Big), &encoded[1]);
    }

    #[test]
    fn any_attr_survives_the_other_byte_order(tail in prop::collection::vec(any::<u8>(), 136)) {
        let bytes = [&[1, 0, 0, 0, 144, 0, 0, 0], &tail[..]].concat();
        let (attr, mut out) = (Attr::parse(&mut Reader::new(&bytes, Endian::Little))?, Vec::new());
        attr.encode(0, &mut Encoder::new(&mut out, Endian::Big));
        prop_assert_eq!(Attr::parse(&mut Reader::new(&out, Endian::Big)), Ok(attr));
    }
}

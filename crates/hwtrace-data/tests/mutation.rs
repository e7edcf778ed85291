//! No change to a recording makes reading panic, or costs the records before it.

#[macro_use]
mod common;

use common::*;
use hwtrace_abi::Endian;
use hwtrace_data::PerfData;
use proptest::prelude::*;
use proptest::sample::Index;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

/// Recordings with something of everything, and where their first three samples lie.
fn originals(e: Endian) -> [(Vec<u8>, usize); 3] {
    let mut tracing = bytes![e;
        b"\x17\x08Dtracing0.5\0", u8::from(e == Endian::Big), 8u8, 4096u32,
        b"header_page\0", 0u64, b"header_event\0", 0u64,
        1u32, 14u64, b"name: a\nID: 1\n", [0u32; 3],
    ];
    tracing.resize(tracing.len().next_multiple_of(8), 0);
    let records = bytes![e;
        samples(e, 0..3),
        record(e, 64, &bytes![e; attr(e, 0x1_3c37), 78u64]),
        record(e, 69, &bytes![e; [1u64, 77, 0, 1, 2]]),
        record(e, 79, &bytes![e; [21u64, 1000, 5, 6, 0xff], [1u8; 8]]),
        record(e, 70, &bytes![e; [4u32, 0], [2u64, 4, 8, 1, 0x1010_1010_1010_1010, 0, 2, 1, 8]]),
        auxtrace(e, &[1; 16]),
        record(e, 66, &bytes![e; tracing.len() as u32]), tracing,
        record(e, 80, &bytes![e; 16u64, [1u32, 8], string(e, "pmu")]),
        record(e, 32772, &record(e, 32769, &sized(e, b"1 T a\n"))),
        record(e, 32774, &bytes![e; [1u64, 0, 79]]),
        compressed2(e, &compress_to_vec(&samples(e, 3..40)[..], CompressionLevel::Fastest)),
        samples(e, 40..43),
    ];
    let sections = [
        (2, record(e, 0, &[1; 32])),
        (11, bytes![e; 1u32, string(e, "perf")]),
        (12, bytes![e; [1u32, 64], attr(e, FIELDS), 1u32, string(e, "name"), 77u64]),
        (128, sized(e, &bytes![e; b"/a\0", 2u32, 0u64, 1u32, 1u64, 1u32, b"f\0"])),
        (129, b"event_type_info\0a,1,0\0".to_vec()),
        (132, sized(e, b"\x0a\x02/a\x22\x05\x08\x01\x1a\x01f\x32\x00")),
        (134, samples(e, 43..44)),
        (192, bytes![e; 1u32, sized(e, b"/a"), 0u32, [0u64; 2], [0u32, 1], 1u64, [1u32, 0]]),
    ];
    [
        (file(e, &records, &sections), DATA),
        (pipe(e, &records), PIPE_DATA),
        (killed(e, &records), DATA),
    ]
}

#[test]
fn the_originals_are_whole() {
    for e in BOTH {
        let found = originals(e)
            .map(|(bytes, _)| open(bytes))
            .map(|data| (ips(&data).len(), data.warnings().len()));
        assert_eq!(found, [(44, 0), (43, 0), (43, 1)]);
    }
}

fn read_everything(data: &PerfData<'_>) {
    let mut previous = None;
    for entry in data.entries() {
        assert!(previous.replace(entry.position()) < Some(entry.position()));
        assert_eq!(data.entries_from(entry.position()).next().unwrap().raw(), entry.raw());
        assert!(data.event_index(entry.raw()).is_none_or(|index| index < data.events().len()));
        _ = data.parse(entry.raw());
    }
    for chunk in data.aux_chunks() {
        _ = data.trace(chunk);
    }
    _ = (data.embedded_symbols(), data.kallsyms());
    assert!(data.features().all(|feature| data.feature(feature).is_some()));
    assert!(warnings(data).iter().all(|line| !line.contains('\n')));
}

/// A place, how many bytes to remove there, and what to put in their stead.
fn edit() -> impl Strategy<Value = (Index, usize, Vec<u8>)> {
    let lengths = prop_oneof![(1..9usize).prop_map(|n| (n, n)), (0..9usize, 0..9usize)];
    let fill = prop_oneof![Just(0), Just(0xff), any::<u8>()];
    (any::<Index>(), lengths, fill)
        .prop_map(|(place, (old, new), fill)| (place, old, vec![fill; new]))
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn mutated_recordings(
        e in prop::sample::select(&BOTH[..]),
        form in 0..3usize,
        edits in prop::collection::vec(edit(), 1..4),
    ) {
        let (mut bytes, start) = originals(e)[form].clone();
        let mut untouched = bytes.len();
        for (place, removed, added) in edits {
            let at = place.index(bytes.len() - 8);
            bytes.splice(at..at + removed, added);
            untouched = untouched.min(at);
        }
        let opened = PerfData::from_bytes(&bytes);
        opened.iter().for_each(read_everything);
        if untouched >= start + 3 * SAMPLE_SIZE {
            let offsets: Vec<_> = opened?.entries().map(|e| e.position().file_offset()).collect();
            prop_assert!((0..3).all(|n| offsets.contains(&Some((start + n * SAMPLE_SIZE) as u64))));
        }
    }
}

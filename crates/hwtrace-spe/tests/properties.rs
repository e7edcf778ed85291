//! Round trips, and agreement between every way of decoding a stream.

mod common;

use common::{body_packet, decode, encode, packet, record, terminator};
use hwtrace_spe::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

/// Single bytes never hold a whole record, so no layout is learned: this is the general path.
fn decode_bytewise(bytes: &[u8]) -> Vec<Result<Record, Error>> {
    decode(&mut Decoder::new(), bytes.chunks(1))
}

/// Packets, among which are alignments and stray bytes.
fn rough_stream() -> impl Strategy<Value = Vec<u8>> {
    let part = prop_oneof![
        20 => packet().prop_map(|packet| encode(&[packet])),
        1 => (0x20..0x24u8).prop_map(|header| vec![header, 0]),
        1 => (0x20..0x24u8).prop_map(|header| vec![header]),
        1 => vec(any::<u8>(), 1..4),
    ];
    vec(part, 0..80).prop_map(|parts| parts.concat())
}

/// A record as a core might lay it out: any order, with padding and repeats.
fn layout() -> impl Strategy<Value = Vec<u8>> {
    let part = prop_oneof![
        30 => body_packet().prop_map(|packet| encode(&[packet])),
        4 => vec(Just(0), 1..20),
        1 => Just(vec![0x21, 0, 0, 0]),
    ];
    (vec(part, 0..14), any::<Index>(), terminator()).prop_map(|(mut parts, pc_at, end)| {
        parts.insert(pc_at.index(parts.len() + 1), encode(&[Packet::Pc(CodeAddress::new(4, 0))]));
        parts.push(encode(&[end]));
        parts.concat()
    })
}

/// Many records in a few layouts. Stray writes vary their payloads, and now and then do damage.
fn repetitive_stream() -> impl Strategy<Value = Vec<u8>> {
    let write = prop::option::weighted(0.3, any::<(Index, u8)>());
    let picks = vec((any::<Index>(), write), 100..300);
    (vec(layout(), 1..12), picks, any::<bool>()).prop_map(|(mut layouts, picks, is_padded)| {
        // Some cores give all records 64 bytes.
        if is_padded && layouts.iter().any(|it| it.len() <= 64) {
            layouts.retain(|it| it.len() <= 64);
        }
        for record in layouts.iter_mut().filter(|it| is_padded && it.len() < 64) {
            let after_pc = record.windows(2).position(|it| it == [0xb0, 4]).unwrap() + 9;
            let after_pc = after_pc.min(record.len());
            record.splice(after_pc..after_pc, vec![0; 64 - record.len()]);
        }
        let mut stream = Vec::new();
        for (pick, write) in picks {
            let mut record = pick.get(&layouts).clone();
            if let Some((at, byte)) = write {
                *at.get_mut(&mut record) = byte;
            }
            stream.extend(record);
        }
        stream
    })
}

fn split<'a>(bytes: &'a [u8], cuts: &[Index]) -> Vec<&'a [u8]> {
    let mut ends: Vec<_> = cuts.iter().map(|cut| cut.index(bytes.len() + 1)).collect();
    ends.extend([0, bytes.len()]);
    ends.sort_unstable();
    ends.windows(2).map(|pair| &bytes[pair[0]..pair[1]]).collect()
}

#[test]
fn a_decoder_outlives_a_change_of_layouts() {
    let mut trace = Vec::new();
    let mut records = Vec::new();
    for n in 0..30_000 {
        let record = Record::default().with_total_latency(n);
        let padding = n % 10 + n / 10_000 * 10;
        trace.extend((0..padding).map(|_| 0));
        record.encode(&mut trace);
        records.push(Ok(record));
    }
    assert!(Records::new(&trace).eq(records));
}

proptest! {
    #[test]
    fn packets_survive_encoding(packet in packet()) {
        let bytes = encode(&[packet]);
        let spans: Vec<_> = Packets::new(&bytes).map(|span| span.packet()).collect();
        prop_assert_eq!(spans, [Some(packet)]);
    }

    #[test]
    fn records_survive_encoding(records in vec(record(), 0..20)) {
        let mut bytes = Vec::new();
        records.iter().for_each(|record| record.encode(&mut bytes));
        prop_assert_eq!(Records::new(&bytes).collect::<Result<Vec<_>, _>>(), Ok(records));
    }

    #[test]
    fn any_split_equals_no_split(bytes in rough_stream(), cuts in vec(any::<Index>(), 0..40)) {
        let whole: Vec<_> = Records::new(&bytes).collect();
        prop_assert_eq!(&decode(&mut Decoder::new(), split(&bytes, &cuts)), &whole);
        prop_assert_eq!(&decode_bytewise(&bytes), &whole);
    }

    #[test]
    fn learned_layouts_equal_the_general_path(
        bytes in repetitive_stream(),
        cuts in vec(any::<Index>(), 0..40),
    ) {
        let expected = decode_bytewise(&bytes);
        prop_assert_eq!(&Records::new(&bytes).collect::<Vec<_>>(), &expected);
        // The second round begins with the layouts of the first.
        let mut decoder = Decoder::new();
        for _ in 0..2 {
            prop_assert_eq!(&decode(&mut decoder, split(&bytes, &cuts)), &expected);
        }
    }

    #[test]
    fn any_bytes_are_accounted_for(bytes in prop_oneof![vec(any::<u8>(), 0..600), rough_stream()]) {
        let mut offset = 0;
        for span in Packets::new(&bytes) {
            prop_assert_eq!(span.offset(), offset as u64);
            prop_assert!((1..=16).contains(&span.bytes().len()) && !span.to_string().is_empty());
            prop_assert!(bytes[offset..].starts_with(span.bytes()));
            offset += span.bytes().len();
        }
        prop_assert_eq!(offset, bytes.len());

        let results = decode(&mut Decoder::new(), [&bytes[..]]);
        let errors: Vec<_> = results.iter().filter_map(|result| result.err()).collect();
        prop_assert!(errors.is_sorted_by(|a, b| a.offset() < b.offset()));
        prop_assert!(errors.iter().all(|error| error.offset() < bytes.len() as u64));
    }
}

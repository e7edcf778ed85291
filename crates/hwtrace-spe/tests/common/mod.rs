//! Strategies and helpers that the tests share.

#![allow(dead_code, unreachable_pub, reason = "each test binary uses a part")]

use hwtrace_spe::*;
use hwtrace_time::Counter;
use proptest::prelude::*;

pub fn encode(packets: &[Packet]) -> Vec<u8> {
    let mut bytes = Vec::new();
    packets.iter().for_each(|packet| packet.encode(&mut bytes));
    bytes
}

/// The results of one stream that arrives in these pieces.
pub fn decode<'a>(
    decoder: &mut Decoder,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Vec<Result<Record, Error>> {
    let (mut results, mut fed) = (Vec::new(), 0);
    for mut piece in pieces {
        fed += piece.len() as u64;
        while let Some(result) = decoder.decode(&mut piece) {
            assert_eq!(decoder.position(), fed - piece.len() as u64);
            results.push(result);
            assert!(results.len() as u64 <= fed, "the decoder makes no progress");
        }
        assert_eq!((piece.len(), decoder.position()), (0, fed));
    }
    results.extend(decoder.finish().map(Err));
    results
}

/// Numbers of every width, so that every size of payload is used.
fn number() -> impl Strategy<Value = u64> {
    (any::<u64>(), 0..64).prop_map(|(bits, shift)| bits >> shift)
}

fn operation() -> impl Strategy<Value = Operation> {
    (0..3u8, any::<u8>()).prop_map(|(class, payload)| Operation::new(class, payload).unwrap())
}

fn code_address() -> impl Strategy<Value = CodeAddress> {
    any::<u64>().prop_map(CodeAddress::from_bits)
}

/// A packet that may stand anywhere in a sound record.
pub fn body_packet() -> impl Strategy<Value = Packet> {
    prop_oneof![
        Just(Packet::Pad),
        number().prop_map(|bits| Packet::Events(Events::from_bits_retain(bits))),
        number().prop_map(|code| Packet::DataSource(DataSource(code))),
        operation().prop_map(Packet::Operation),
        code_address().prop_map(Packet::Target),
        code_address().prop_map(Packet::PreviousTarget),
        any::<u64>().prop_map(|bits| Packet::DataAddress(DataAddress::new(bits))),
        any::<u64>().prop_map(|bits| Packet::PhysicalAddress(PhysicalAddress::from_bits(bits))),
        any::<u16>().prop_map(Packet::TotalLatency),
        any::<u16>().prop_map(Packet::IssueLatency),
        any::<u16>().prop_map(Packet::TranslationLatency),
        any::<u32>().prop_map(Packet::ContextEl1),
        any::<u32>().prop_map(Packet::ContextEl2),
        (5..32u8, any::<u64>())
            .prop_map(|(index, payload)| Packet::UnknownAddress { index, payload }),
        (3..32u8, any::<u16>())
            .prop_map(|(index, payload)| Packet::UnknownCounter { index, payload }),
        (2..4u8, any::<u32>())
            .prop_map(|(index, payload)| Packet::UnknownContext { index, payload }),
    ]
}

pub fn terminator() -> impl Strategy<Value = Packet> {
    prop_oneof![Just(Packet::End), any::<u64>().prop_map(|n| Packet::Timestamp(Counter(n)))]
}

pub fn packet() -> impl Strategy<Value = Packet> {
    prop_oneof![
        12 => body_packet(),
        2 => code_address().prop_map(Packet::Pc),
        2 => terminator(),
        1 => any::<u8>().prop_map(Packet::ReservedOperation),
    ]
}

/// A record with a PC and any of the other fields.
pub fn record() -> impl Strategy<Value = Record> {
    let setters: [fn(Record, u64) -> Record; 13] = [
        |r, n| r.with_target(CodeAddress::from_bits(n)),
        |r, n| r.with_previous_target(CodeAddress::from_bits(n)),
        |r, n| r.with_data_address(DataAddress::new(n)),
        |r, n| r.with_physical_address(PhysicalAddress::from_bits(n)),
        |r, n| r.with_operation(Operation::new((n % 3) as u8, n as u8).unwrap()),
        |r, n| r.with_events(Events::from_bits_retain(n)),
        |r, n| r.with_total_latency(n as u16),
        |r, n| r.with_issue_latency(n as u16),
        |r, n| r.with_translation_latency(n as u16),
        |r, n| r.with_data_source(DataSource(n)),
        |r, n| r.with_context_el1(n as u32),
        |r, n| r.with_context_el2(n as u32),
        |r, n| r.with_counter(Counter(n)),
    ];
    let values = prop::collection::vec(prop::option::of(number()), setters.len());
    (code_address(), values).prop_map(move |(pc, values)| {
        let fields = setters.iter().zip(values);
        fields.fold(Record::default().with_pc(pc), |r, (set, n)| n.map_or(r, |n| set(r, n)))
    })
}

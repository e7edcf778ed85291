use hwtrace_pt::{Ip, Packet, Packets, find_psb};
use proptest::prelude::*;

use crate::{encode, tnt};

fn bytes(hex: &str) -> Vec<u8> {
    hex.split(' ').map(|byte| u8::from_str_radix(byte, 16).unwrap()).collect()
}

fn lines(trace: &[u8]) -> Vec<String> {
    Packets::new(trace).map(|span| span.to_string()).collect()
}

const EVERY_PACKET: &[(&str, &str)] = &[
    ("00", "PAD"),
    ("06", "TNT T (1)"),
    ("a4", "TNT NTNNTN (6)"),
    ("02 a3 81 01 00 00 00 00", "TNT TNNNNNNT (8)"),
    ("0d", "TIP no ip"),
    ("2d 34 12", "TIP 0x1234"),
    ("51 78 56 34 12", "TIP.PGE 0x12345678"),
    ("61 01 02 03 04 05 86", "TIP.PGD 0x860504030201"),
    ("9d 01 02 03 04 05 06", "FUP 0x60504030201"),
    ("cd 01 02 03 04 05 06 07 88", "TIP 0x8807060504030201"),
    ("fb", "CYC 0x1f"),
    ("ff 08", "CYC 0x9f"),
    ("ff ff ff ff ff ff ff ff ff 0e", "CYC 0xffffffffffffffff"),
    ("19 01 02 03 04 05 06 07", "TSC 0x7060504030201"),
    ("59 e7", "MTC 0xe7"),
    ("02 73 35 3f 00 23 01", "TMA CTC 0x3f35 FC 0x123"),
    ("02 03 0c 00", "CBR 0xc"),
    ("99 00", "MODE.Exec IF:0 16"),
    ("99 05", "MODE.Exec IF:1 64"),
    ("99 02", "MODE.Exec IF:0 32"),
    ("99 20", "MODE.TSX TXAbort:0 InTX:0"),
    ("99 21", "MODE.TSX TXAbort:0 InTX:1"),
    ("99 22", "MODE.TSX TXAbort:1 InTX:0"),
    ("02 82 02 82 02 82 02 82 02 82 02 82 02 82 02 82", "PSB"),
    ("02 23", "PSBEND"),
    ("02 f3", "OVF"),
    ("02 83", "TraceSTOP"),
    ("02 43 03 04 06 08 0a 0c", "PIP 0x60504030201 (NR=1)"),
    ("02 c8 01 02 03 04 05", "VMCS 0x504030201"),
    ("02 c3 88 01 02 03 04 05 06 07 08", "MNT 0x807060504030201"),
    ("02 12 01 02 03 04", "PTWRITE 0x4030201 IP:0"),
    ("02 b2 01 02 03 04 05 06 07 08", "PTWRITE 0x807060504030201 IP:1"),
    ("02 62", "EXSTOP IP:0"),
    ("02 e2", "EXSTOP IP:1"),
    ("02 c2 21 00 00 00 01 00 00 00", "MWAIT 0x100000021 Hints 0x21 Extensions 0x1"),
    ("02 22 80 34", "PWRE 0x3480 HW:1 CState:3 Sub-CState:4"),
    ("02 a2 12 04 00 00 00", "PWRX 0x412 Last CState:1 Deepest CState:2 Wake Reason 0x4"),
    ("02 63 84", "BBP SZ 4-byte Type 0x4"),
    ("02 33", "BEP IP:0"),
    ("02 b3", "BEP IP:1"),
    ("02 13 81 20", "CFE IP:1 Type 0x01 Vector 0x20"),
    ("02 53 01 01 02 03 04 05 06 07 08", "EVD Type 0x01 Payload 0x807060504030201"),
];

#[test]
fn every_packet_prints_as_perf_has_it_and_encodes_to_the_same_bytes() {
    for &(hex, text) in EVERY_PACKET {
        let trace = bytes(hex);
        assert_eq!(lines(&trace), [text]);
        assert_eq!(encode(&[Packets::new(&trace).next().unwrap().packet().unwrap()]), trace);
    }
}

#[test]
fn a_cut_or_reserved_packet_costs_one_byte() {
    let reserved =
        ["ad 00 00", "ed 00 00", "99 03", "99 23", "99 40", "02 52 00", "02 c3 87", "05"];
    let long = ["02 a3 00 00 00 00 00 00", "ff ff ff ff ff ff ff ff ff ff 00"];
    let cut = EVERY_PACKET
        .iter()
        .map(|(hex, _)| bytes(hex))
        .flat_map(|whole| (1..whole.len()).map(move |length| whole[..length].to_vec()));
    for trace in reserved.into_iter().chain(long).map(bytes).chain(cut) {
        let span = Packets::new(&trace).next().unwrap();
        assert_eq!((span.packet(), span.bytes().len()), (None, 1), "{trace:x?}");
    }
}

#[test]
fn the_reserved_bits_of_a_tma_are_ignored() {
    assert_eq!(lines(&bytes("02 73 35 3f ff 23 ff")), ["TMA CTC 0x3f35 FC 0x123"]);
}

#[test]
fn an_item_is_one_only_inside_a_block() {
    let narrow = "02 63 81 0c 01 02 03 04 59 01 14 05 06 07 08 02 33 14";
    let items = ["BIP ID 0x01 Value 0x4030201", "MTC 0x1", "BIP ID 0x02 Value 0x8070605"];
    assert_eq!(lines(&bytes(narrow))[1..], [&items[..], &["BEP IP:0", "TNT NTN (3)"]].concat());
    let wide = lines(&bytes("02 63 01 04 01 02 03 04 05 06 07 08 06 04"));
    assert_eq!(wide[1..], ["BIP ID 0x00 Value 0x807060504030201", "TNT T (1)", "TNT N (1)"]);
}

#[test]
fn padding_joins_the_packet_before_it_up_to_eight_bytes() {
    let trace = [&[0x59, 1][..], &[0; 17], &[6]].concat();
    let lengths: Vec<_> = Packets::new(&trace).map(|span| span.bytes().len()).collect();
    assert_eq!(lengths, [8, 8, 3, 1]);
}

#[test]
fn each_form_of_address_takes_its_upper_bits_from_the_right_place() {
    let last = Some(0x1111_2222_3333_4444);
    let forms = [
        (Ip::Suppressed, None, None),
        (Ip::Low16(0xaaaa), Some(0x1111_2222_3333_aaaa), None),
        (Ip::Low32(0xaaaa_bbbb), Some(0x1111_2222_aaaa_bbbb), None),
        (Ip::Low48(0xaaaa_bbbb_cccc), Some(0x1111_aaaa_bbbb_cccc), None),
        (Ip::SignExtended(0x8000_0000_0001), Some(0xffff_8000_0000_0001), Some(())),
        (Ip::Full(7), Some(7), Some(())),
    ];
    for (ip, address, stands_alone) in forms {
        assert_eq!((ip.expand(last), ip.expand(None)), (address, stands_alone.and(address)));
    }
}

#[test]
fn a_psb_is_the_end_of_a_run_of_its_pattern() {
    let psb = encode(&[Packet::Psb]);
    assert_eq!(find_psb(&psb), Some(0));
    assert_eq!(find_psb(&psb[..15]), None);
    assert_eq!(find_psb(&[&[2, 2, 0x82, 2, 0x82], &psb[..], &[2, 0x23]].concat()), Some(5));
    assert_eq!(find_psb(&[&psb[..14], &[6], &psb[..]].concat()), Some(15));
    assert_eq!(encode(&[tnt(&"T".repeat(60))]), bytes("02 a3 ff ff ff ff ff ff"));
}

proptest! {
    #[test]
    fn spans_cover_any_bytes_and_their_packets_survive_encoding(
        trace in prop::collection::vec(prop_oneof![Just(2u8), any::<u8>()], 0..200),
    ) {
        let spans: Vec<_> = Packets::new(&trace).collect();
        prop_assert_eq!(spans.iter().flat_map(|span| span.bytes()).copied().collect::<Vec<_>>(), &*trace);
        // Padding joins its neighbours, and an item needs its block.
        for packet in spans.iter().filter_map(|it| it.packet()).filter(|it| !matches!(it, Packet::Bip { .. })) {
            prop_assert_eq!(Packets::new(&encode(&[packet])).next().unwrap().packet(), Some(packet));
        }
    }

    /// The last few bytes of a buffer are read in another way than the rest.
    #[test]
    fn a_packet_is_the_same_whatever_follows_it(header: u8, rest in prop::array::uniform16(prop_oneof![Just(0u8), any::<u8>()])) {
        let trace = [&[header][..], &rest].concat();
        let span = Packets::new(&trace).next().unwrap();
        if span.bytes().len() < 7 {
            prop_assert_eq!(Packets::new(&trace[..7]).next(), Some(span));
        }
        prop_assert!(span.packet().is_none() || span.bytes().len() >= 8 || trace[span.bytes().len()] != 0);
    }

    #[test]
    fn compression_loses_nothing(last: u64, change: u64, shift in 0..64u32) {
        let address = last ^ change >> shift;
        prop_assert_eq!(Ip::compress(address, last).expand(Some(last)), Some(address));
    }
}

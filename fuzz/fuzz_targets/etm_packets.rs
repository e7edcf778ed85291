//! The parts are a size of piece, registers and a trace. Spans must cover it and encode again.

#![no_main]

use hwtrace::etm::{Encoder, Packet, PacketError, Packets, Parser, Span, find_async};
use hwtrace_fuzz::{etm_config, padded, parts, pieces};

/// The encoder may write these as several packets, or in a form that holds less.
fn may_change(packet: &Packet) -> bool {
    matches!(packet, Packet::Q { .. } | Packet::Exception(_))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [settings, registers, trace] = parts(input);
    let config = etm_config(registers);
    let (whole, mut rest) = (Vec::from_iter(Packets::new(config, trace)), trace);
    for span in &whole {
        assert!(!span.bytes().is_empty() && span.to_string().is_ascii());
        rest = rest.strip_prefix(span.bytes()).unwrap();
    }
    assert_eq!(rest, []);
    let first = whole.iter().find(|span| span.packet().is_ok());
    assert_eq!(first.map(|span| span.offset() as usize), find_async(trace));

    let (mut parser, mut found, mut end) = (Parser::new(config), Vec::new(), 0);
    for piece in pieces(trace, padded::<1>(settings)[0]) {
        end += piece.len();
        let mut input = &trace[parser.position() as usize..end];
        found.extend(std::iter::from_fn(|| parser.parse(&mut input, end == trace.len())));
    }
    let is_synced = |span: &&Span<'_>| span.packet() != Err(PacketError::Unsynced);
    assert!(found.iter().filter(is_synced).eq(whole.iter().filter(is_synced)));

    let mut packets = Vec::from_iter(whole.iter().filter_map(|span| span.packet().ok()));
    let (mut encoder, mut bytes) = (Encoder::new(config), Vec::new());
    packets.retain(|packet| !may_change(packet));
    packets.iter().for_each(|&packet| encoder.encode(packet, &mut bytes));
    // Zeros in one packet and the header of the next can make an A-sync.
    let again = Vec::from_iter(Packets::new(config, &bytes).map(|span| span.packet()));
    if !again.contains(&Err(PacketError::Cut)) {
        assert_eq!(again, Vec::from_iter(packets.into_iter().map(Ok)));
    }
});

//! The parts are errata and the clock's rates, and a trace. Spans must cover it and encode again.

#![no_main]

use hwtrace::pt::{Clock, Config, Errata, Packet, Packets, find_psb};
use hwtrace_fuzz::{padded, parts};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [settings, trace] = parts(input);
    let [errata, period, ratio, rates @ ..] = padded::<11>(settings);
    let errata = Errata::from_bits_truncate(errata.into());
    let [numerator, denominator] = [0, 4].map(|at| u32::from_le_bytes(padded(&rates[at..])));
    let config = Config::new().mtc(period, numerator, denominator).nominal_ratio(ratio);
    let (mut clock, mut rest) = (Clock::new(config.errata(errata)), trace);
    for span in Packets::with_errata(trace, errata) {
        assert!(!span.bytes().is_empty() && span.to_string().is_ascii());
        rest = rest.strip_prefix(span.bytes()).unwrap();
        let Some(packet) = span.packet() else { continue };
        clock.update(&packet);
        std::hint::black_box(clock.reading().map(|reading| reading.estimate(span.offset())));
        // An item needs its block.
        if !matches!(packet, Packet::Bip { .. }) {
            let mut bytes = Vec::new();
            packet.encode(&mut bytes);
            assert_eq!(Packets::new(&bytes).next().unwrap().packet(), Some(packet));
        }
    }
    assert_eq!(rest, []);
    if let Some(offset) = find_psb(trace) {
        assert_eq!(Packets::new(&trace[offset..]).next().unwrap().packet(), Some(Packet::Psb));
    }
});

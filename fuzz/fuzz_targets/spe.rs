//! The parts are a size of piece and a trace. Every way of decoding it must agree.

#![no_main]

use hwtrace::spe::{Decoder, Packets, Records};
use hwtrace_fuzz::{padded, parts, pieces};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [settings, trace] = parts(input);
    let whole: Vec<_> = Records::new(trace).collect();
    // Single bytes keep the decoder from using the layouts that it has learnt.
    let mut decoder = Decoder::new();
    for choice in [padded::<1>(settings)[0], 0] {
        let mut found = Vec::new();
        for mut piece in pieces(trace, choice) {
            found.extend(std::iter::from_fn(|| decoder.decode(&mut piece)));
        }
        found.extend(decoder.finish().map(Err));
        assert_eq!(found, whole);
    }

    let mut rest = trace;
    for span in Packets::new(trace) {
        assert!(!span.bytes().is_empty() && span.to_string().is_ascii());
        rest = rest.strip_prefix(span.bytes()).unwrap();
    }
    assert_eq!(rest, []);
});

//! The parts are settings, registers, code and a trace. No way of decoding may change an event.

#![no_main]

use hwtrace::etm::flow::{Cache, Decoder, Edge, Event, Image};
use hwtrace_fuzz::{etm_config, padded, parts, pieces};

fn decode<'t>(
    mut decoder: Decoder,
    pieces: impl Iterator<Item = &'t [u8]>,
    cache: &mut Cache,
    image: &Image<'_>,
) -> Vec<Result<Edge, Event>> {
    let mut found = Vec::new();
    for piece in pieces.map(Some).chain([None]) {
        let mut input = piece.unwrap_or_else(|| {
            decoder.end();
            &[]
        });
        while let Some(event) = decoder.decode(&mut input, cache, image) {
            match event {
                Event::Walk => {
                    found.extend(decoder.walk().iter().map(|&it| Ok(cache.graph().edge(it))))
                }
                other => found.push(Err(other)),
            }
        }
    }
    found
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [settings, registers, code, trace] = parts(input);
    let [choice, address @ ..] = padded::<9>(settings);
    let (decoder, mut image, mut cache) =
        (|| Decoder::new(etm_config(registers)), Image::new(), Cache::new());
    image.add(u64::from_le_bytes(address), code);

    let plain = decode(decoder().without_fast_walk(), [trace].into_iter(), &mut cache, &image);
    assert_eq!(decode(decoder(), [trace].into_iter(), &mut cache, &image), plain);
    assert_eq!(decode(decoder(), pieces(trace, choice), &mut Cache::new(), &image), plain);
});

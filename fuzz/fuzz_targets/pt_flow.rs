//! The parts are settings, code and a trace. Pieces, and a warm cache, must change no event.

#![no_main]

use hwtrace::pt::flow::{Cache, Decoder, Event, Image};
use hwtrace::pt::{Config, Errata, ErrorKind};
use hwtrace_fuzz::{padded, parts, pieces};

/// Gives up on code that loops for ever: how many laps show depends on where walks end.
fn decode<'t>(
    config: Config,
    pieces: impl Iterator<Item = &'t [u8]>,
    cache: &mut Cache,
    image: &Image<'_>,
) -> Option<Vec<Event>> {
    let (mut decoder, mut found) = (Decoder::new(config), Vec::new());
    for mut piece in pieces {
        while let Some(event) = decoder.decode(&mut piece, cache, image) {
            match event {
                Event::Walk => {
                    found.extend(
                        decoder.walk().iter().map(|&it| Event::Edge(cache.graph().edge(it))),
                    );
                }
                Event::Error(error) if error.kind() == ErrorKind::EndlessLoop => return None,
                other => found.push(other),
            }
        }
    }
    Some(found)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [settings, code, trace] = parts(input);
    let [choice, flags, errata, address @ ..] = padded::<11>(settings);
    let config = (Config::new().return_compression(flags & 1 == 0).cr3_filter(flags & 2 != 0))
        .errata(Errata::from_bits_truncate(errata.into()))
        .mtc(3, 200, 2)
        .nominal_ratio(24);
    let (mut image, mut cache) = (Image::new(), Cache::new());
    image.add(u64::from_le_bytes(address), code);

    let Some(whole) = decode(config, [trace].into_iter(), &mut cache, &image) else { return };
    assert_eq!(decode(config, [trace].into_iter(), &mut cache, &image).as_ref(), Some(&whole));
    assert_eq!(decode(config, pieces(trace, choice), &mut Cache::new(), &image), Some(whole));
});

//! The parts are a size of piece and a sink's bytes. Pieces must change no stream.

#![no_main]

use hwtrace::etm::{Deformatter, FRAME_BYTES, Item, TraceId};
use hwtrace_fuzz::{padded, parts, pieces};

/// Each byte with its source, or `None` for a barrier, and how many bytes are left waiting.
type Streams = (Vec<Option<(Option<TraceId>, u8)>>, usize);

fn split<'a>(pieces: impl Iterator<Item = &'a [u8]>) -> Streams {
    let (mut deformatter, mut found) = (Deformatter::new(), Vec::new());
    for piece in pieces {
        deformatter.feed(piece, |item| match item {
            Item::Trace(id, bytes) => found.extend(bytes.iter().map(|&it| Some((Some(id), it)))),
            Item::Unowned(bytes) => found.extend(bytes.iter().map(|&it| Some((None, it)))),
            _ => found.push(None),
        });
    }
    (found, deformatter.pending())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [settings, frames] = parts(input);
    let whole = split([frames].into_iter());
    assert!(whole.0.len() <= frames.len() / FRAME_BYTES * (FRAME_BYTES - 1));
    assert!(whole.1 < FRAME_BYTES);
    assert_eq!(split(pieces(frames, padded::<1>(settings)[0])), whole);
});

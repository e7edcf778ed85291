//! The input is the pipe form, and then two bytes that choose the size of its pieces and an interval.

#![no_main]

use std::time::Duration;

use hwtrace::{Finder, Live};
use hwtrace_report::{Format, Script};

/// A short interval can make thousands of parts, and writing each is slow under coverage.
const CHECKED_PARTS: usize = 32;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((bytes, &[size, interval])) = input.split_last_chunk() else { return };
    let symfs = concat!(env!("CARGO_MANIFEST_DIR"), "/machine/symfs");
    let mut live = Live::new().with_finder(Finder::new().symfs(symfs));
    if interval > 0 {
        live = live.interval(Duration::from_nanos(100 * u64::from(interval)));
    }
    let mut parts = 0;
    for piece in hwtrace_fuzz::pieces(bytes, size).map(Some).chain([None]) {
        let outcome = match piece {
            Some(piece) => live.push(piece),
            None => live.end(),
        };
        if let Err(error) = outcome {
            return assert_eq!(error.to_string().lines().count(), 1);
        }
        while let Some(part) = live.take() {
            parts += 1;
            if parts > CHECKED_PARTS {
                continue;
            }
            let (query, mut lines) = (part.query(), Vec::new());
            Script::new(Format::Jsonl).write(&query, &mut lines).unwrap();
            let rows = lines.iter().filter(|&&byte| byte == b'\n').count() as u64;
            assert_eq!(rows, part.rows().count() as u64);
            assert_eq!(rows, query.fold(|| 0, |count, _| *count += 1, |one, other| one + other));
        }
    }
});

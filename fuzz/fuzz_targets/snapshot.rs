//! The parts are a byte that chooses an output, and the files of an OpenCSD snapshot.

#![no_main]

#[path = "../../crates/hwtrace-report/tests/output/invariants.rs"]
mod invariants;

use hwtrace::Recording;
use hwtrace_fuzz::{padded, parts};
use invariants::Output;

const FILES: [&str; 6] =
    ["snapshot.ini", "trace.ini", "cpu.ini", "etm.ini", "trace.bin", "code.bin"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [settings, files @ ..] = parts::<7>(input);
    let directory = tempfile::tempdir().unwrap();
    for (name, contents) in FILES.into_iter().zip(files) {
        // With no separator, no name leads out of the directory.
        let is_kept = |byte: &&u8| name.ends_with(".bin") || !b"/\\".contains(byte);
        let contents = Vec::from_iter(contents.iter().filter(is_kept).copied());
        std::fs::write(directory.path().join(name), contents).unwrap();
    }
    match Recording::open(&directory) {
        Ok(recording) => {
            let outputs = Output::all();
            let output = outputs[usize::from(padded::<1>(settings)[0]) % outputs.len()];
            invariants::check(&recording, input.len(), &[output]);
        }
        Err(error) => assert_eq!(error.to_string().lines().count(), 1),
    }
});

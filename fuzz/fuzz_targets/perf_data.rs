//! The input is a recording, and then one byte that chooses an output.

#![no_main]

#[path = "../../crates/hwtrace-report/tests/output/invariants.rs"]
mod invariants;

use std::path::Path;

use hwtrace::{Finder, Recording};
use invariants::Output;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, bytes)) = input.split_last() else { return };
    let symfs = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/machine/symfs"));
    match Recording::from_bytes(bytes) {
        Ok(recording) => {
            let (recording, outputs) =
                (recording.with_finder(Finder::new().symfs(symfs)), Output::all());
            invariants::check(&recording, bytes.len(), &[outputs[choice as usize % outputs.len()]]);
        }
        Err(error) => assert_eq!(error.to_string().lines().count(), 1),
    }
});

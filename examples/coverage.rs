//! A fuzzer's coverage loop: decodes one bare Intel PT buffer after another into an AFL map.
//!
//!     cargo run --release --example coverage -- PROGRAM TRACE...
//!
//! PROGRAM is the ELF file that ran. Each TRACE is one run's buffer, which must have a PSB.

use hwtrace::pt::Config;
use hwtrace::pt::flow::{EdgeCounts, Image};
use hwtrace::symbols::Binary;

/// How far above its link addresses the program was loaded. It is 0 unless that is a PIE.
const BIAS: u64 = 0;
const MAP_SIZE: usize = 1 << 16;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut paths = std::env::args().skip(1);
    let program = paths.next().ok_or("name a program and its traces")?;
    let program = Binary::from_elf(std::fs::read(program)?)?;
    let mut image = Image::new();
    for (address, code) in program.all_code() {
        image.add(address.0 + BIAS, code);
    }

    // One `EdgeCounts` for all runs decodes each block of code only once.
    let mut counts = EdgeCounts::new();
    let mut seen = vec![false; MAP_SIZE];
    for path in paths {
        let trace = std::fs::read(&path)?;
        counts.reset();
        counts.add(Config::new(), &trace, &image, |error| eprintln!("{path}: {error}"));

        let mut map = [0; MAP_SIZE];
        counts.add_to_map(&mut map);
        let mut new = 0;
        for (hits, seen) in map.into_iter().zip(&mut seen) {
            if hits > 0 && !*seen {
                *seen = true;
                new += 1;
            }
        }
        println!("{path}: {new} new entries in the map");
    }
    Ok(())
}

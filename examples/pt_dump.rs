//! Prints the calls of an Intel PT recording as a tree for each thread, and then its totals.
//!
//!     cargo run --example pt_dump [FILE [SYMFS]]

use std::collections::HashMap;
use std::error::Error;
use std::io::{self, BufWriter, Write};

use hwtrace::{Finder, Recording, Row};

const BUNDLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/shop");
const MAX_INDENT: usize = 40;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let recording = match arguments.next() {
        Some(path) => {
            let finder = arguments.take(1).fold(Finder::new(), Finder::symfs);
            Recording::open(path).map_err(|error| error.to_string())?.with_finder(finder)
        }
        None => {
            let finder = Finder::new().symfs(format!("{BUNDLED}/symfs"));
            let recording = Recording::open(format!("{BUNDLED}/pt.data"))?.with_finder(finder);
            return show(&recording, " (simulated)");
        }
    };
    show(&recording, "")
}

fn show(recording: &Recording<'_>, origin: &str) -> Result<(), Box<dyn Error>> {
    match print_calls(recording, origin, BufWriter::new(io::stdout().lock())) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        outcome => outcome?,
    }
    recording.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(())
}

fn print_calls(recording: &Recording<'_>, origin: &str, mut out: impl Write) -> io::Result<()> {
    let (mut depths, mut branches, mut instructions) = (HashMap::new(), 0u64, 0);
    for row in recording.rows() {
        let depth: &mut usize = depths.entry(row.tid()).or_default();
        match row {
            Row::Branch(branch) => {
                branches += 1;
                instructions += u64::from(branch.instructions());
                if branch.kind().is_return() {
                    *depth = depth.saturating_sub(1);
                } else if branch.kind().is_call() {
                    let time = branch.time().map_or("?".to_owned(), |time| time.to_string());
                    let thread = recording.thread_name(branch.thread()).unwrap_or("?");
                    let callee = recording.symbol(branch.target()).map_or("?", |it| it.name());
                    let (thread, callee) = (thread.escape_debug(), callee.escape_debug());
                    let indent = 2 * MAX_INDENT.min(*depth);
                    writeln!(out, "{time} {:>12} {:indent$}{callee}", thread.to_string(), "")?;
                    *depth += 1;
                }
            }
            Row::Gap(gap) => {
                *depth = 0;
                writeln!(out, "{gap}")?;
            }
            _ => {}
        }
    }
    writeln!(out, "{instructions} instructions and {branches} taken branches{origin}")?;
    out.flush()
}

//! Prints the tracers of a CoreSight recording, its calls as a tree for each thread, and its totals.
//!
//!     cargo run --example etm_dump [FILE [SYMFS]]
//!
//! FILE may be an OpenCSD snapshot's directory. ETM's times are often coarse, so each call is dated
//! by the instructions that its thread has run.

use std::collections::HashMap;
use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use hwtrace::{Finder, Recording, Row};

const BUNDLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/etm");
const MAX_INDENT: usize = 40;

#[derive(Default)]
struct Thread {
    depth: usize,
    instructions: u64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args_os().skip(1);
    let (path, symfs) = match arguments.next() {
        Some(path) => (PathBuf::from(path), arguments.next().map(PathBuf::from)),
        None => (Path::new(BUNDLED).join("etm.data"), Some(Path::new(BUNDLED).join("symfs"))),
    };
    let recording = Recording::open(path).map_err(|error| error.to_string())?;
    let recording = recording.with_finder(symfs.into_iter().fold(Finder::new(), Finder::symfs));
    let mut out = BufWriter::new(io::stdout().lock());
    match print_tracers(&recording, &mut out).and_then(|()| print_calls(&recording, &mut out)) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        outcome => outcome?,
    }
    recording.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(())
}

fn print_tracers(recording: &Recording<'_>, out: &mut impl Write) -> io::Result<()> {
    let trace = recording.data().coresight_trace();
    for (tracer, source) in trace.iter().flat_map(|trace| trace.tracers()) {
        let id = source.map_or("?".to_owned(), |source| format!("{:#x}", source.trace_id));
        writeln!(out, "CPU {}: {}, trace id {id}", tracer.cpu, tracer.kind.name().unwrap_or("?"))?;
    }
    Ok(())
}

fn print_calls(recording: &Recording<'_>, out: &mut impl Write) -> io::Result<()> {
    let (mut threads, mut branches) = (HashMap::new(), 0u64);
    for row in recording.rows() {
        let Thread { depth, instructions } = threads.entry(row.tid()).or_default();
        match row {
            Row::Branch(branch) => {
                branches += 1;
                *instructions += u64::from(branch.instructions());
                if branch.kind().is_return() {
                    *depth = depth.saturating_sub(1);
                } else if branch.kind().is_call() {
                    let tid = branch.tid().map_or("?".to_owned(), |tid| tid.to_string());
                    let callee = recording.symbol(branch.target()).map_or("?", |it| it.name());
                    let (indent, callee) = (2 * MAX_INDENT.min(*depth), callee.escape_debug());
                    writeln!(out, "{tid:>7} {instructions:>12} {:indent$}{callee}", "")?;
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
    let instructions: u64 = threads.values().map(|thread| thread.instructions).sum();
    writeln!(out, "{instructions} instructions and {branches} taken branches")?;
    out.flush()
}

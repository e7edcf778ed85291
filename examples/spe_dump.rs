//! Prints each Arm SPE record of a recording with its time, thread and function.
//!
//!     cargo run --example spe_dump [FILE]

use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use hwtrace::{Finder, Recording, Row, SpeRow};

fn main() -> Result<(), Box<dyn Error>> {
    let file = std::env::args_os().nth(1);
    let recording = match &file {
        Some(path) => Recording::open(path),
        None => {
            let demo = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/mill");
            let finder = Finder::new().symfs(demo.join("symfs"));
            Recording::open(demo.join("spe.data")).map(|recording| recording.with_finder(finder))
        }
    };
    let recording = recording.unwrap_or_else(|error| {
        eprintln!("{error}");
        std::process::exit(1)
    });

    let mut out = BufWriter::new(io::stdout().lock());
    let printed = recording.rows().try_for_each(|row| match row {
        Row::Spe(op) => writeln!(out, "{}", describe(&recording, &op)),
        Row::Gap(gap) => writeln!(out, "{gap}"),
        _ => Ok(()),
    });
    match printed.and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
        outcome => outcome?,
    }

    match file {
        Some(_) => recording.warnings().iter().for_each(|warning| eprintln!("warning: {warning}")),
        None => println!(
            "\nThis is the bundled recording. Its times, threads and addresses of code come from a \
             real arm64 kernel.\nIts SPE payload (operations, latencies and data addresses) is \
             simulated."
        ),
    }
    Ok(())
}

fn describe(recording: &Recording<'_>, op: &SpeRow) -> String {
    let location = recording.locate(op.ip());
    let place = match location.map(|at| (at.symbol().zip(at.offset()), at.file())) {
        Some((Some((symbol, offset)), _)) => format!("{}+{offset:#x}", symbol.name()),
        Some((None, file)) => format!("in {}", file.name()),
        None => "?".to_owned(),
    };
    format!(
        "{} {:>12} {:<7} {:<6} {:>4} cycles  {}",
        or_unknown(op.time()),
        or_unknown(recording.thread_name(op.thread()).map(str::escape_debug)),
        or_unknown(op.tid()),
        or_unknown(op.op()),
        or_unknown(op.total_latency()),
        place.escape_debug(),
    )
}

/// What a recording does not say is `None`, never a made-up 0.
fn or_unknown(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "?".to_owned(), |value| value.to_string())
}

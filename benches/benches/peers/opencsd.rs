//! ETM beside OpenCSD, on a snapshot whose first tracer is an ETMv4 that writes frames.

use std::fs;
use std::hint::black_box;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use hwtrace::Recording;
use hwtrace::etm::{Config, Deformatter, Packet, Parser, TraceId};

use crate::race::{Kind, Line, Race, field, number, untotalled};

const REGISTERS: [&str; 6] =
    ["TRCCONFIGR", "TRCTRACEIDR", "TRCIDR0", "TRCIDR1", "TRCIDR2", "TRCIDR8"];

/// `ours` completes a command with its input. The peer is built in `folder`.
pub(crate) fn races<'a>(
    recording: &Recording<'_>,
    folder: &Path,
    ours: impl Fn(&str) -> Line,
) -> Result<Vec<Race<'a>>> {
    let [source, program, file] = ["opencsd.c", "opencsd", "frames.bin"].map(|it| folder.join(it));
    fs::create_dir_all(folder)?;
    fs::write(&source, include_str!("opencsd.c"))?;
    Line::new("cc").words("-O2 -o").with([&program, &source]).words("-lopencsd_c_api").job()()
        .context("it needs a C compiler and OpenCSD (Debian's libopencsd-dev)")?;

    let trace = recording.data().coresight_trace().context("there is no CoreSight trace")?;
    let stream = trace.streams().first().filter(|it| it.stretches[0].is_formatted);
    let (stream, id) =
        stream.and_then(|it| Some((it, TraceId::new(it.trace_id?)?))).context("it needs frames")?;
    let frames = Rc::new(Vec::from_iter(stream.stretches.iter().flat_map(|it| it.bytes).copied()));
    fs::write(&file, &*frames)?;
    let registers = REGISTERS.map(|name| stream.tracer.register(name).unwrap_or(0).to_string());
    let peer = |total: &str| {
        let line = Line::new(&program).words(total).with([&file]).with(&registers);
        recording.data().memory_dumps().iter().fold(line, |line, dump| {
            let numbers = [dump.offset, dump.length.unwrap_or(u64::MAX), dump.address];
            line.with([&dump.path]).with(numbers.map(|it| it.to_string()))
        })
    };

    let config = stream.tracer.registers().fold(Config::new(), |all, it| all.register(it.0, it.1));
    let count = move || Ok(count_packets(config, id, &frames));
    let instructions = ours("report --format jsonl").sum(|line| field(line, "instructions"));
    let branches = ours("report --by edge --format jsonl").sum(taken_branches);
    Ok(vec![
        Race {
            kind: Kind::Library,
            work: "frames and packets, one thread".into(),
            peer: "OpenCSD's packets",
            timed: [untotalled(count.clone()), peer("packets").job()],
            totals: Some(("packets", [Box::new(count), peer("packets").sum(number)])),
        },
        Race {
            kind: Kind::Command,
            work: "`report --by edge`".into(),
            peer: "OpenCSD's flow",
            timed: [ours("report --by edge").job(), peer("branches").job()],
            totals: Some(("taken branches", [branches, peer("branches").sum(number)])),
        },
        Race {
            kind: Kind::Command,
            work: "`report --by edge -j 1`".into(),
            peer: "OpenCSD's flow",
            timed: [ours("report --by edge -j 1").job(), peer("instructions").job()],
            totals: Some(("instructions", [instructions, peer("instructions").sum(number)])),
        },
    ])
}

/// To OpenCSD, an exception and a start of tracing are no branches.
fn taken_branches(line: &[u8]) -> Option<u64> {
    let row: serde_json::Value = serde_json::from_slice(line).ok()?;
    let is_branch =
        !["syscall", "interrupt", "abort", "trace-start"].contains(&row["type"].as_str()?);
    row["count"].as_u64().filter(|_| is_branch)
}

/// Takes the frames off and counts the packets, and uses their contents as a decoder would.
fn count_packets(config: Config, id: TraceId, mut frames: &[u8]) -> u64 {
    let (mut deformatter, mut parser, mut bytes) =
        (Deformatter::new(), Parser::new(config), Vec::new());
    let (mut count, mut contents) = (0, 0);
    while !frames.is_empty() {
        let is_barrier =
            deformatter.extract(id, &mut frames, 16 << 10, |own| bytes.extend_from_slice(own));
        let (mut rest, is_last) = (&bytes[..], is_barrier || frames.is_empty());
        while let Some(span) = parser.parse(&mut rest, is_last) {
            match span.packet() {
                Ok(Packet::Atoms(atoms)) => contents ^= atoms.bits(),
                Ok(Packet::Address(address, _)) => contents ^= address.value(),
                Ok(_) => {}
                Err(_) => continue,
            }
            count += 1;
        }
        bytes.drain(..bytes.len() - rest.len());
        if is_last {
            parser = Parser::new(config);
        }
    }
    black_box(contents);
    count
}

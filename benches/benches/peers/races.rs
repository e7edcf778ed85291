//! What is timed beside what, for each kind of recording.

use std::collections::BTreeSet;
use std::fs;
use std::hint::black_box;
use std::rc::Rc;

use anyhow::Result;
use hwtrace::abi::{Body, Misc};
use hwtrace::data::{AuxKind, Form};
use hwtrace::pt::{Packet, Packets};
use hwtrace::{Recording, spe};
use hwtrace_testkit::pt::Libipt;

use crate::Options;
use crate::inputs::{Input, TYPED};
use crate::race::{Job, Kind, Line, Race, field, number, untotalled};

struct Sides<'a> {
    hwtrace: Line,
    perf: Option<Line>,
    input: &'a Input,
    races: Vec<Race<'a>>,
}

pub(crate) fn of<'a>(
    input: &'a Input,
    recording: &Recording<'_>,
    options: &Options,
) -> Result<Vec<Race<'a>>> {
    let perf = Some(Line::new("perf")).filter(|perf| perf.words("--version").job()().is_ok());
    if perf.is_none() {
        eprintln!("skipped perf: it is not installed");
    }
    let mut sides = Sides { hwtrace: Line::new(&options.hwtrace), perf, input, races: Vec::new() };
    if input.name == TYPED {
        sides.beside_functions(recording);
        return Ok(sides.races);
    }
    let trace = Rc::new(streams(recording));
    match recording.trace_kind() {
        Some(AuxKind::ARM_SPE) => {
            let records = "script --itrace=i1i -F ip";
            sides.beside_perf("report", "report --stdio --itrace=i1i", records, "samples");
            sides.beside_perf("script", "script --itrace=i1i", records, "samples");
            sides.races.push(spe_in_memory(trace));
        }
        Some(AuxKind::INTEL_PT) => {
            match Libipt::build() {
                Ok(libipt) => sides.beside_libipt(libipt, recording, trace)?,
                Err(why) => eprintln!("skipped libipt: {why}"),
            }
            sides.beside_perf("script", "script --itrace=b", "script --itrace=b -F ip", "count");
        }
        Some(AuxKind::CORESIGHT) if recording.data().form() == Form::Snapshot => {
            match crate::opencsd::races(recording, &options.inputs, |words| sides.ours(words)) {
                Ok(races) => sides.races.extend(races),
                Err(why) => eprintln!("skipped OpenCSD: {why}"),
            }
        }
        Some(AuxKind::CORESIGHT) => {
            sides.beside_perf("script", "script --itrace=b", "script --itrace=b -F ip", "count");
        }
        _ => {
            let samples = "script --hide-call-graph -F ip";
            sides.beside_perf("script --no-inline", "script --no-inline", samples, "samples");
        }
    }
    sides.beside_functions(recording);
    if recording.trace_kind() == Some(AuxKind::INTEL_PT) {
        let calls = crate::calls::races(|words| sides.ours(words), sides.perf.as_ref(), input);
        sides.races.extend(calls);
    }
    let own = beside_itself(|words| sides.ours(words));
    sides.races.extend(own);
    Ok(sides.races)
}

/// What a second thread gains, and what a pipe costs. `ours` completes a command with its input.
pub(crate) fn beside_itself<'a>(ours: impl Fn(&str) -> Line) -> Vec<Race<'a>> {
    let piped = |threads: &str| ours("script").words(threads).piped();
    let works = ["report", "script", "export --to parquet -o -"];
    let mut races = Vec::from(
        works.map(|work| Race::of_threads(work, "", |threads| ours(work).words(threads).job())),
    );
    races.push(Race {
        totals: Some(("bytes", ["-j 2", "-j 1"].map(piped))),
        ..Race::of_threads("script", " into a pipe", |threads| untotalled(piped(threads)))
    });
    races.push(Race {
        kind: Kind::Commands("`script`".into()),
        work: "`script` into a pipe".into(),
        peer: "`/dev/null`",
        timed: [untotalled(ours("script").piped()), ours("script").job()],
        totals: None,
    });
    races
}

impl<'a> Sides<'a> {
    fn ours(&self, words: &str) -> Line {
        self.input.add_to(self.hwtrace.words(words))
    }

    /// Each view should take at most twice as long as that of functions.
    fn beside_functions(&mut self, recording: &Recording<'_>) {
        let is_spe = recording.trace_kind() == Some(AuxKind::ARM_SPE);
        let of_data: &[&str] = if is_spe { &["variable", "field", "page", "node"] } else { &[] };
        for view in ["line", "dso", "cpu"].iter().chain(of_data) {
            let work = format!("report --by {view}");
            let timed = [&work, "report --by function"].map(|words| self.ours(words).job());
            let work = format!("`{work}`");
            self.races.push(Race {
                kind: Kind::Commands("`report --by function`".into()),
                work,
                peer: "`--by function`",
                timed,
                totals: None,
            });
        }
    }

    /// `counted` makes perf print one line for each thing that our report's `key` adds up.
    fn beside_perf(&mut self, work: &str, theirs: &str, counted: &str, key: &str) {
        let Some(perf) = &self.perf else { return };
        let [theirs, counted] = [theirs, counted].map(|words| self.input.add_to(perf.words(words)));
        let ours = match key {
            "count" => self.ours("report --by edge --format jsonl").sum(|it| field(it, "count")),
            _ => self.ours("report --format jsonl").sum(|line| field(line, "samples")),
        };
        self.races.push(Race {
            kind: Kind::Command,
            work: format!("`{work}`"),
            peer: "perf",
            timed: [self.ours(work).job(), theirs.job()],
            totals: Some(("rows", [ours, counted.sum(|_| Some(1))])),
        });
    }

    /// libipt knows of no processes, so it can follow only a recording in which they do not clash.
    fn beside_libipt(
        &mut self,
        libipt: Libipt,
        recording: &Recording<'_>,
        trace: Rc<Vec<u8>>,
    ) -> Result<()> {
        let raw = libipt.program().with_file_name("trace");
        fs::write(&raw, &*trace)?;
        let data = recording.data();
        let mappings = data.entries().filter_map(|entry| {
            let record =
                data.parse(entry.raw()).ok().filter(|it| !it.misc.contains(Misc::MMAP_DATA))?;
            let Body::Mmap(mmap) = record.body else { return None };
            let path =
                self.input.binary(str::from_utf8(mmap.path).ok()?).filter(|it| it.is_file())?;
            Some([
                path.into_os_string(),
                mmap.offset.to_string().into(),
                mmap.start.to_string().into(),
            ])
        });
        let image = BTreeSet::from_iter(mappings).into_iter().flatten();
        let (program, libipt) = (Line::new(libipt.program()), Rc::new(libipt));
        let (packets, blocks) =
            (program.words("packets 0").with([&raw]), program.words("blocks 0").with([&raw]));
        let blocks = blocks.with(image);
        // The program lasts only as long as some job holds on to it.
        let holding = |job: Job<'a, ()>| -> Job<'a, ()> {
            let libipt = libipt.clone();
            Box::new(move || job().inspect(|()| _ = &libipt))
        };

        let count = move || Ok(follow_packets(&trace));
        self.races.push(Race {
            kind: Kind::Library,
            work: "packets, one thread".into(),
            peer: "libipt's packets",
            timed: [untotalled(count.clone()), holding(packets.clone().job())],
            totals: Some(("packets", [Box::new(count), packets.sum(number)])),
        });
        for work in ["report", "report --by edge -j 1"] {
            let ours = self.ours("report --format jsonl").sum(|line| field(line, "instructions"));
            self.races.push(Race {
                kind: Kind::Command,
                work: format!("`{work}`"),
                peer: "libipt's blocks",
                timed: [self.ours(work).job(), holding(blocks.clone().job())],
                totals: Some(("instructions", [ours, blocks.clone().sum(number)])),
            });
        }
        Ok(())
    }
}

/// Counts the packets other than padding, and uses their contents as a decoder would.
fn follow_packets(trace: &[u8]) -> u64 {
    let (mut count, mut outcomes, mut last_ip) = (0, 0, Some(0));
    for packet in Packets::new(trace).filter_map(|span| span.packet()) {
        match packet {
            Packet::Pad => continue,
            Packet::Tnt(bits) => outcomes += bits.len(),
            Packet::Tip(ip) => last_ip = ip.expand(last_ip).or(last_ip),
            _ => {}
        }
        count += 1;
    }
    black_box((outcomes, last_ip));
    count
}

fn spe_in_memory<'a>(trace: Rc<Vec<u8>>) -> Race<'a> {
    let bytes = trace.clone();
    let add = |sum: u64, word: &[u8; 8]| sum.wrapping_add(u64::from_le_bytes(*word));
    let decode =
        move || Ok(spe::Records::new(&trace).inspect(|it| _ = black_box(it)).count() as u64);
    Race {
        kind: Kind::Library,
        work: "records from memory, one thread".into(),
        peer: "summing the bytes",
        timed: [
            untotalled(decode),
            untotalled(move || Ok(bytes.as_chunks().0.iter().fold(0, add))),
        ],
        totals: None,
    }
}

/// Each buffer's trace in turn, without the padding of its chunks.
fn streams(recording: &Recording<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for chunks in recording.buffers().iter().map(|buffer| buffer.chunks()) {
        for (index, chunk) in chunks.iter().enumerate() {
            let length =
                chunks.get(index + 1).and_then(|next| next.offset.checked_sub(chunk.offset));
            bytes.extend(
                recording
                    .data()
                    .trace(chunk)
                    .iter()
                    .take(length.map_or(usize::MAX, |it| it as usize)),
            );
        }
    }
    bytes
}

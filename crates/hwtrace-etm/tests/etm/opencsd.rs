//! The simulated tracers and the decoder, beside Arm's own decoder.

use std::ops::Range;
use std::process::Command;

use hwtrace_etm::flow::Edges;
use hwtrace_testkit::etm::{Isa, Options, Program, Run, ThreadId};
use hwtrace_testkit::live::{self, Need};

use crate::support::assert_same;

/// Joins ranges of instructions that follow on from each other, and adds up their counts.
fn joined(ranges: impl Iterator<Item = (Range<u64>, u32)>) -> Vec<(Range<u64>, u32)> {
    let mut all = Vec::<(Range<u64>, u32)>::new();
    for (range, count) in ranges.filter(|it| it.1 > 0) {
        match all.last_mut() {
            Some(last) if last.0.end == range.start => {
                (last.0.end, last.1) = (range.end, last.1 + count)
            }
            _ => all.push((range, count)),
        }
    }
    all
}

fn listing(run: &Run<'_>) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in run.snapshot() {
        std::fs::write(folder.path().join(name), contents).unwrap();
    }
    let mut lister = Command::new("trc_pkt_lister");
    lister.current_dir(&folder).args(["-logstdout", "-decode_only", "-ss_dir", "."]);
    Some(String::from_utf8(live::or_skip(Need::OpenCsd, lister.output())?.stdout).unwrap())
}

/// Reads `exec range=0x1000:[0x1008] num_i(2)`.
fn range(line: &str) -> Option<(Range<u64>, u32)> {
    let (start, rest) = line.split_once("exec range=0x")?.1.split_once(":[0x")?;
    let (end, rest) = rest.split_once("] num_i(")?;
    let [start, end] = [start, end].map(|it| u64::from_str_radix(it, 16).unwrap());
    Some((start..end, rest.split_once(')')?.0.parse().unwrap()))
}

#[test]
fn opencsd_finds_the_same_instructions() {
    let plain = Options { sync_bytes: 200, interrupt_period: 100, ..Options::default() };
    // OpenCSD forgets a return that is pending at a sync or a stop.
    let unbroken = Options { sync_bytes: usize::MAX, interrupt_period: u32::MAX, ..plain };
    let cases = [
        (Isa::A64, plain),
        (Isa::Aarch32, plain),
        (
            Isa::A64,
            Options { timestamps: true, cycle_counts: true, thread_id: ThreadId::Vmid, ..plain },
        ),
        (Isa::A64, Options { branch_broadcast: true, filters: true, ..plain }),
        (Isa::A64, Options { merges_addresses: true, ..plain }),
        (Isa::A64, Options { return_stack: true, ..unbroken }),
        (Isa::Aarch32, Options { return_stack: true, ..unbroken }),
        (Isa::A64, Options { speculation: 16, ..unbroken }),
        (Isa::A64, Options { is_ete: true, source_addresses: true, ..plain }),
    ];
    for (seed, (isa, options)) in (1..).zip(cases) {
        let program = Program::assemble(isa, seed, 24);
        let (run, image) = (program.run_with(options, seed, 10_000), program.image());
        let Some(listing) = listing(&run) else { return };
        let edges = Edges::new(run.config(), run.trace(), &image).map(Result::unwrap);
        let ours = joined(edges.map(|edge| (edge.block(), edge.instructions())));
        assert_same(&ours, &joined(listing.lines().filter_map(range)), seed);
    }
}

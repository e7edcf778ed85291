//! Simulated ETM in `dump`, `script`, `report` and the exports, and beside perf.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::process::Command;

use hwtrace::etm::Packets;
use hwtrace::etm::flow::BranchKind::{self, *};
use hwtrace_report::{Export, ExportFormat, Format, View};
use hwtrace_testkit::etm::{Branch, Hardware, Options, Outcome, Program, Scope, Simulation, Sink};
use hwtrace_testkit::live::{self, Need};
use serde_json::{Value, json};

use crate::support::*;

/// Each scope, with timestamps in frames or with none in TRBEs. Linux 6.1 could have recorded all.
fn simulations() -> impl Iterator<Item = Simulation> {
    let kinds = [
        (Scope::Tasks, Sink::Shared),
        (Scope::Threads, Sink::Shared),
        (Scope::Cpus, Sink::Trbe),
        (Scope::CpusAndKernel, Sink::Shared),
    ];
    kinds.into_iter().map(|(scope, sink)| {
        let usual = Simulation { scope, instructions: 15_000, ..Simulation::default() };
        let (is_ete, timestamps) = (sink == Sink::Trbe, scope != Scope::Threads);
        let options = Options { is_ete, timestamps, ..usual.hardware.options };
        Simulation {
            hardware: Hardware { options, sink, reports_ids: false, ..usual.hardware },
            ..usual
        }
    })
}

fn tally<K: Ord>(keys: impl Iterator<Item = K>) -> BTreeMap<K, u64> {
    let mut counts = BTreeMap::new();
    keys.for_each(|key| *counts.entry(key).or_default() += 1);
    counts
}

fn is_near(kind: BranchKind) -> bool {
    matches!(kind, Conditional | Jump | IndirectJump | Call | IndirectCall | Return)
}

/// The thread and both ends of each branch that is no exception and no return from one.
fn near_branches(outcome: &Outcome) -> impl Iterator<Item = (u32, u64, u64)> {
    let all = outcome.branches.iter().flatten().filter(|it| is_near(it.2.kind));
    all.map(|(_, tid, branch)| (tid.0, branch.ip.unwrap(), branch.target.unwrap()))
}

fn text(export: Export, recording: &Opened) -> String {
    String::from_utf8(exported(export, &recording.query())).unwrap()
}

#[test]
fn dump_has_every_packet_of_a_tracer() {
    let program = Program::random(1);
    let run = program.run_with(Options { timestamps: true, ..Options::default() }, 1, 3000);
    let recording = open(run.recorded());
    let dumped = json_lines(&dump(&recording, Format::Jsonl));
    let packets =
        Packets::new(run.config(), run.trace()).map(|it| json!([it.offset(), it.to_string()]));
    assert!(dumped.iter().map(|row| json!([row["offset"], row["packet"]])).eq(packets));
    assert!(dump(&recording, Format::Text).contains("capture 0, trace id 0x10, CPU 0\n"));
    assert_csv_matches_json(|format| dump(&recording, format));
}

#[test]
fn script_has_every_branch_with_its_names() {
    let program = Program::random(1);
    let run = program.run(1, 3000);
    let recording = open(run.recorded());
    let rows = json_lines(&script(&recording.query(), Format::Jsonl));
    let hex = |address: Option<u64>| format!("{:#x}", address.unwrap_or(0));
    let expected = |it: &Branch| {
        json!([it.kind.name(), hex(it.ip), hex(it.target), it.instructions, it.stops])
    };
    let found = |it: &Value| {
        json!([it["type"], it["ip"], it["target"], it["instructions"], it["stops"] == true])
    };
    assert!(rows.iter().map(found).eq(run.branches().iter().map(expected)));
    let call = &squeezed(&script(&recording.query(), Format::Text))[1];
    assert!(call.starts_with("main 100/100 [000] "), "{call}");
    assert!(call.contains(" indirect-call 401000 main+0x0 (/bin/main) => "), "{call}");
    assert_csv_matches_json(|format| script(&recording.query(), format));
}

#[test]
fn views_count_instructions_calls_and_edges() {
    for simulation in simulations() {
        let outcome = simulation.run();
        let (recording, truth) = (open(outcome.recorded), outcome.branches.concat());
        let view = |view| json_lines(&report(&recording.query(), view, Format::Jsonl));
        let sum = |name, key| view(name).iter().map(|row| row[key].as_u64().unwrap()).sum::<u64>();
        let calls =
            tally(truth.iter().filter(|it| it.2.kind.is_call()).map(|it| u64::from(it.1.0)));
        let by_thread = view(View::Thread)
            .into_iter()
            .map(|row| ["tid", "calls"].map(|key| row[key].as_u64().unwrap()).into());
        assert_eq!(by_thread.collect::<BTreeMap<_, _>>(), calls, "{simulation:?}");
        assert_eq!(
            [View::Function, View::Thread].map(|it| sum(it, "instructions")),
            [outcome.instructions; 2]
        );
        assert_eq!(sum(View::Edge, "count"), truth.len() as u64);
    }
}

#[test]
fn output_does_not_depend_on_threads_or_pieces() {
    for simulation in simulations() {
        let recording = open(simulation.run().recorded);
        let [one, many] = [(1, usize::MAX), (5, 1)].map(|(threads, size)| {
            let query =
                recording.query().threads(NonZeroUsize::new(threads).unwrap()).piece_rows(size);
            let views = [View::Function, View::Thread, View::Edge]
                .map(|it| report(&query, it, Format::Csv));
            (
                script(&query, Format::Text),
                views,
                exported(Export::new(ExportFormat::Folded), &query),
            )
        });
        assert!(one == many, "{simulation:?}");
    }
}

#[test]
fn stacks_hold_every_instruction_and_all_start_at_main() {
    for simulation in simulations() {
        let outcome = simulation.run();
        let folded = text(Export::new(ExportFormat::Folded), &open(outcome.recorded));
        let stacks = || folded.lines().map(|line| line.rsplit_once(' ').unwrap());
        assert_eq!(
            stacks().map(|it| it.1.parse::<u64>().unwrap()).sum::<u64>(),
            outcome.instructions
        );
        for (stack, _) in stacks() {
            // Each function calls only later ones. A thread may first be seen in the kernel.
            let frames = Vec::from_iter(stack.split(';').skip(1));
            let calls = Vec::from_iter(
                frames.iter().filter_map(|it| it.strip_prefix('f')?.parse::<u32>().ok()),
            );
            assert!(calls.is_empty() || frames[0] == "main", "{stack}");
            assert!(calls.is_sorted_by(|one, other| one < other), "{stack}");
        }
    }
}

#[test]
fn bolt_and_autofdo_get_each_taken_branch_of_their_binary() {
    for simulation in simulations() {
        let outcome = simulation.run();
        let own = near_branches(&outcome).filter(|&(tid, ip, _)| tid % 2 == 1 && ip >> 32 == 0);
        let (expected, recording) = (tally(own.map(|it| (it.1, it.2))), open(outcome.recorded));
        let [bolt, autofdo] = [ExportFormat::Bolt, ExportFormat::AutoFdo]
            .map(|it| text(Export::new(it).binary("odd"), &recording));
        let lines =
            expected.iter().map(|((ip, target), count)| format!("B {ip:x} {target:x} {count} 0"));
        assert!(bolt.lines().filter(|line| line.starts_with('B')).eq(lines), "{simulation:?}");
        let offset = |address| address - 0x40_0000;
        let lines = expected
            .iter()
            .map(|((ip, to), count)| format!("{:x}->{:x}:{count}", offset(ip), offset(to)));
        assert!(autofdo.lines().filter(|line| line.contains("->")).eq(lines), "{simulation:?}");
    }
}

#[cfg(feature = "flamegraph")]
#[test]
fn a_flame_graph_is_as_wide_as_the_instructions() {
    let program = Program::random(1);
    let svg = text(Export::new(ExportFormat::Flamegraph), &open(program.run(1, 900).recorded()));
    assert!(svg.contains("<title>main (900 instructions, 100"), "{svg}");
}

#[cfg(all(feature = "parquet", target_endian = "little"))]
#[test]
fn parquet_holds_what_script_prints() {
    for simulation in simulations() {
        let outcome = simulation.run();
        let rows = crate::exports::table::assert_matches_script(&open(outcome.recorded));
        assert_eq!(rows.len(), outcome.branches.concat().len());
    }
}

#[cfg(feature = "perfetto")]
#[test]
fn perfetto_has_a_slice_for_each_call_with_timestamps_or_without() {
    for timestamps in [true, false] {
        let program = Program::random(1);
        let run = program.run_with(Options { timestamps, ..Options::default() }, 1, 5000);
        let drawn =
            crate::flow_exports::timeline::slices(&open(run.recorded()), Default::default());
        assert!(
            drawn.starts_with("(main(f")
                && drawn.matches('(').count() == drawn.matches(')').count()
        );
        assert_eq!(
            drawn.matches("(f").count(),
            run.branches().iter().filter(|it| it.kind.is_call()).count()
        );
    }
}

/// What perf prints, if it is there and was built with OpenCSD.
fn perf_script(outcome: &Outcome) -> Option<String> {
    let (disk, mut perf) = (outcome.recorded.write(), Command::new("perf"));
    perf.current_dir(disk.directory()).env("HOME", disk.directory());
    perf.args(["script", "-i", "perf.data", "--symfs", "symfs", "--itrace=b", "-F", "tid,ip,addr"]);
    let output = live::or_skip(Need::Perf, perf.output())?;
    let lines = String::from_utf8(output.stdout).unwrap();
    let why = String::from_utf8_lossy(&output.stderr);
    live::or_skip(Need::OpenCsd, if lines.is_empty() { Err(why) } else { Ok(lines) })
}

#[test]
fn perf_finds_the_same_branches_in_the_same_threads() {
    for simulation in simulations() {
        // perf 6.1 goes astray where two CPUs in one capture have other code at the same address.
        let is_mixed =
            simulation.hardware.sink == Sink::Shared && simulation.scope != Scope::Threads;
        let hardware = Hardware { cpus: if is_mixed { 1 } else { 2 }, ..simulation.hardware };
        let outcome = Simulation { hardware, turns: 1, ..simulation }.run();
        let Some(theirs) = perf_script(&outcome) else { return };
        let ours = json_lines(&script(&open(outcome.recorded).query(), Format::Jsonl));
        let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap();
        let ours = ours.iter().map(|row| {
            (row["tid"].to_string(), ["ip", "target"].map(|key| hex(row[key].as_str().unwrap())))
        });
        let theirs = theirs.lines().map(|line| match Vec::from_iter(line.split_whitespace())[..] {
            [tid, ip, "=>", target] => (tid.to_owned(), [ip, target].map(hex)),
            _ => panic!("{line}"),
        });
        // It puts an interrupt at the last instruction that ran, and omits a few branches.
        let is_plain = |&(_, [ip, target]): &(String, [u64; 2])| {
            ip.min(target) > 0 && (ip ^ target) >> 63 == 0
        };
        let (ours, theirs) = (tally(ours.filter(is_plain)), tally(theirs.filter(is_plain)));
        assert_eq!(theirs.iter().find(|&(key, count)| ours.get(key) < Some(count)), None);
        let [ours, theirs] = [ours, theirs].map(|counts| counts.values().sum::<u64>());
        assert!(ours - theirs < ours / 20, "perf has {theirs} of {ours}");
    }
}

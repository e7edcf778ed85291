//! Intel PT in `dump`, `script` and `report`.

use std::num::NonZeroUsize;

use hwtrace::data::PtSwitches;
use hwtrace::pt::Packet::*;
use hwtrace::pt::{Ip, Payload};
use hwtrace_report::{Format, View};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::pt::{Options, Scope, Simulation};
use hwtrace_testkit::{Program, Setup, Story};
use serde_json::json;

use crate::support::*;

/// `main` calls `leaf` twice, which writes a value each time. Then it jumps to missing code.
fn small(options: Options) -> Opened {
    let main = [0xe8, 11, 0, 0, 0, 0x75, 0xf9, 0x0f, 0x05, 0xff, 0xe0, 0, 0, 0, 0, 0];
    let elf = ElfBuilder::new(Machine::X86_64).code("main", &main);
    let app = Program::from_elf("/bin/app", 0, elf.code("leaf", &[0xf3, 0x0f, 0xae, 0xe0, 0xc3]));
    let write = PtWrite { payload: Payload::U32(0x2a), has_ip: false };
    let [again, done] = [true, false].map(|last| Tnt([true, last].into_iter().collect()));
    let [start, resume, away] = [0x40_1000, 0x40_1009, 0x7010].map(Ip::Low32);
    let stop = TipPgd(Ip::Suppressed);
    let packets = [Psb, Tsc(1_005_000), PsbEnd, TipPge(start), write, again, write, done, stop];
    let mut trace = Vec::new();
    packets.iter().chain(&[TipPge(resume), Tip(away), stop]).for_each(|it| it.encode(&mut trace));
    let mut story =
        Story::new(Setup { target: Some(SERVER), ..Setup::pt(options, PtSwitches::PER_TASK) });
    story.name(SERVER, "server").map(SERVER, &app).map_range(
        SERVER,
        "/lib/gone.so",
        0x7000..0x8000,
    );
    story.trace(&trace);
    open(story.finish())
}

#[test]
fn rows_have_perfs_zeros_and_a_gap_names_its_file() {
    let recording = small(Options::default());
    let rows = json_lines(&script(&recording.query(), Format::Jsonl));
    let row = |time: u64, mut own: serde_json::Value| {
        let common = json!({"time": time, "cpu": 0, "pid": 10, "tid": 10, "comm": "server"});
        own.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        own
    };
    let start = json!({"kind": "branch", "ip": "0x0", "target": "0x401000", "target_symbol": "main",
        "type": "trace-start", "instructions": 0});
    let write = json!({"kind": "ptwrite", "ip": "0x401010", "symbol": "leaf", "offset": 0,
        "dso": "/bin/app", "payload": "0x2a"});
    let stop = json!({"kind": "branch", "ip": "0x401007", "symbol": "main", "offset": 7,
        "dso": "/bin/app", "target": "0x0", "type": "syscall", "stops": true, "instructions": 2});
    assert_eq!(
        [&rows[0], &rows[2], &rows[8]],
        [start, write, stop].map(|it| row(5000, it)).each_ref()
    );
    let gap = &rows[11];
    assert_eq!(
        [&gap["reason"], &gap["ip"], &gap["dso"]],
        ["missing-code", "0x7010", "/lib/gone.so"]
    );
    assert_csv_matches_json(|format| script(&recording.query(), format));
}

#[test]
fn text_has_both_ends_of_a_branch() {
    let lines = squeezed(&script(&small(Options::default()).query(), Format::Text));
    let opening = "server 10/10 [000] 0.000005000:";
    let expected = [
        "trace-start 0 [unknown] ([unknown]) => 401000 main+0x0 (/bin/app)",
        "call 401000 main+0x0 (/bin/app) => 401010 leaf+0x0 (/bin/app)",
        "ptwrite 401010 leaf+0x0 (/bin/app) payload=0x2a",
    ];
    assert_eq!(lines[..3], expected.map(|rest| format!("{opening} {rest}")));
    assert!(lines[8].ends_with("=> 0 [unknown] ([unknown]) trace-stop"));
    assert!(lines[11].starts_with("# gap: the code that ran cannot be found at 0x7010 on CPU 0"));
    assert!(lines[11].ends_with(", in /lib/gone.so"));
}

#[test]
fn views_count_instructions_calls_and_edges() {
    let recording = small(Options::default());
    let view = |view| json_lines(&report(&recording.query(), view, Format::Jsonl));
    let function = |symbol, instructions, inclusive, calls| json!({"dso": "/bin/app", "symbol": symbol, "instructions": instructions, "inclusive": inclusive, "calls": calls});
    assert_eq!(view(View::Function), [function("main", 6, 10, 0), function("leaf", 4, 4, 2)]);
    let thread = json!({"pid": 10, "tid": 10, "comm": "server", "instructions": 10, "calls": 2});
    assert_eq!(view(View::Thread), [thread]);
    let call = json!({"ip": "0x401000", "symbol": "main", "offset": 0, "dso": "/bin/app",
        "target": "0x401010", "target_symbol": "leaf", "target_offset": 0, "target_dso": "/bin/app",
        "type": "call", "count": 2});
    let edges = view(View::Edge);
    assert_eq!((&edges[0], edges.len()), (&call, 7));
    assert_eq!(edges.iter().map(|edge| edge["count"].as_u64().unwrap()).sum::<u64>(), 9);
}

#[test]
fn packets_are_dumped_in_perfs_columns() {
    let text = dump(&small(Options::default()), Format::Text);
    assert!(text.contains("\n. ... Intel Processor Trace data: size 64 bytes\n"), "{text}");
    let line = ".  00000010:  19 c8 55 0f 00 00 00 00                         TSC 0xf55c8\n";
    assert!(text.contains(line), "{text}");
}

#[test]
fn output_does_not_depend_on_threads_or_pieces() {
    let recording =
        open(Simulation { scope: Scope::CpusAndKernel, ..Simulation::default() }.run().recorded);
    let [one, many] = [(1, usize::MAX), (5, 1)].map(|(threads, bytes)| {
        let query =
            recording.query().threads(NonZeroUsize::new(threads).unwrap()).piece_rows(bytes);
        let views = [View::Function, View::Thread, View::Edge];
        (script(&query, Format::Text), views.map(|view| report(&query, view, Format::Csv)))
    });
    assert!(one == many && one.1.iter().all(|table| table.lines().count() > 3));
}

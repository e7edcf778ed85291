//! Instructions: listed with their weights, and as they ran.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use hwtrace::abi::SampleType;
use hwtrace::data::{AuxKind, BareTrace};
use hwtrace::spe::Events;
use hwtrace::{Filter, Query, Recording};
use hwtrace_report::{Annotate, Format, Remedy, Script, Weight};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::{Program, Setup, Story, etm, op, pt};
use serde_json::{Value, json};

use crate::support::*;

fn annotated(annotate: &Annotate, query: &Query<'_>, format: Format) -> String {
    written(|out| annotate.write(query, format, out))
}

fn instructions(query: &Query<'_>, format: Format) -> String {
    written(|out| Script::new(format).instructions(true).write(query, out))
}

fn picked(text: &str, keys: &[&str]) -> Value {
    let rows = json_lines(text);
    rows.iter().map(|row| Value::from_iter(keys.iter().map(|&key| row[key].clone()))).collect()
}

/// `sum` loops over a list. Its load has latencies of 1 to 100, and its branch is once mispredicted.
fn list_walk() -> Opened {
    let code = [0xf940_0400u32, 0x9100_0421, 0xb5ff_ffc0, 0xd65f_03c0].map(u32::to_le_bytes);
    let elf =
        ElfBuilder::new(Machine::Aarch64).code("sum", code.as_flattened()).function("other", 4);
    let elf = elf.line("sum", 0, "/gone/list.c", 2).line("sum", 4, "/gone/list.c", 1);
    let app = Program::from_elf("/bin/app", 0, elf.line("sum", 12, "/gone/list.c", 9));
    let (mut story, sum) = (Story::default(), app.address("sum"));
    story.map(SERVER, &app).at(10).switch_in(SERVER).spe(op::other(app.address("other")));
    for latency in 1..=100 {
        let mut events = Events::L1D_ACCESS | Events::TLB_ACCESS;
        events.set(Events::L1D_REFILL | Events::LLC_ACCESS, latency > 75);
        events.set(Events::LLC_MISS, latency > 90);
        events.set(Events::TLB_WALK, latency > 99);
        story.spe(op::load(sum, 0x9000).with_total_latency(latency).with_events(events));
    }
    for events in [Events::MISPREDICTED, Events::RETIRED, Events::RETIRED, Events::RETIRED] {
        story.spe(op::branch(sum + 8, sum).with_total_latency(2).with_events(events));
    }
    open(story.finish())
}

#[test]
fn each_instruction_has_its_latencies_and_its_misses() {
    let (recording, sum) = (list_walk(), Annotate::new(["sum"]));
    let rows = annotated(&sum, &recording.query(), Format::Jsonl);
    assert_eq!(
        picked(&rows, &["offset", "text", "line", "weight", "mispredicted", "miss_rate"]),
        json!([
            [0, "ldr x0, [x0, #0x8]", 2, 100, null, null],
            [4, "add x1, x1, #0x1", 1, 0, null, null],
            [8, "cbnz x0, 0x401000 <sum>", 1, 4, 1, 0.25],
            [12, "ret", 9, 0, null, null],
        ])
    );
    let keys = [
        "total_latency_p50",
        "total_latency_p99",
        "l1_miss_rate",
        "llc_miss_rate",
        "tlb_miss_rate",
    ];
    assert_eq!(picked(&rows, &keys)[0], json!([50, 99, 0.25, 0.4, 0.01]));
    assert_csv_matches_json(|format| annotated(&sum, &recording.query(), format));

    let by_latency = annotated(&sum.weight(Weight::Latency), &recording.query(), Format::Jsonl);
    assert_eq!(picked(&by_latency, &["weight"]), json!([[5050], [0], [8], [0]]));
}

#[test]
fn source_is_shown_where_it_is_found_and_cannot_reach_the_terminal() {
    let (recording, sources) = (list_walk(), tempfile::tempdir().unwrap());
    let text = |annotate| squeezed(&annotated(&annotate, &recording.query(), Format::Text));
    let without = text(Annotate::new(["sum"]));
    assert_eq!(without[0], "sum in /bin/app: 104 samples");
    assert!(without.contains(&"96.2% list.c:2".into()), "{without:#?}");

    std::fs::write(sources.path().join("list.c"), b"while (n++, p)\n\tp = p->next; \x1b[2J\xff\n")
        .unwrap();
    let with = text(Annotate::new(["sum"]).source_directory(sources.path()));
    assert!(with.contains(&"3.8% list.c:1 while (n++, p)".into()), "{with:#?}");
    assert!(with.iter().any(|line| line.contains("list.c:2 p = p->next;")));
    assert!(with.contains(&"list.c:9".into()) && !with.concat().contains('\x1b'));
}

#[test]
fn samples_weigh_their_periods_on_each_architecture_and_without_code() {
    for (machine, code, texts) in [
        (
            Machine::X86_64,
            &[0x48, 0x8b, 0x47, 0x18, 0xc3][..],
            json!(["mov 0x18(%rdi),%rax", "ret"]),
        ),
        (Machine::Riscv64, &[0x03, 0x35, 0x85, 0x01, 0x82, 0x80], json!(["ld a0,24(a0)", "ret"])),
        (Machine::S390x, &[0; 8], json!([null, null])),
    ] {
        let app = Program::from_elf("/bin/app", 0, ElfBuilder::new(machine).code("get", code));
        let setup = Setup::without_trace().sampling("cycles", 500, SampleType::empty());
        let (mut story, get) =
            (Story::new(setup.sampling("faults", 1, SampleType::empty())), app.address("get"));
        story.map(SERVER, &app).at(10).sample("faults", SERVER, get);
        [0, 4, 4].iter().for_each(|offset| _ = story.sample("cycles", SERVER, get + offset));
        let recording = open(story.finish());
        let mut out = Vec::new();
        let remarks =
            Annotate::new(["get"]).write(&recording.query(), Format::Jsonl, &mut out).unwrap();
        let rows = picked(str::from_utf8(&out).unwrap(), &["offset", "text", "weight"]);
        assert_eq!(rows, json!([[0, texts[0], 500], [4, texts[1], 1000]]), "{machine:?}");
        assert!(remarks.notes[0].cause().starts_with("counted cycles and left out faults"));
    }
}

#[test]
fn what_cannot_be_shown_is_explained() {
    let recording = list_walk();
    let remarks = Annotate::new(["absent"]).write(&recording.query(), Format::Text, Vec::new());
    assert!(remarks.unwrap().notes[0].cause().contains("no row lies in a function named `absent`"));
    let remarks =
        Script::new(Format::Text).instructions(true).write(&recording.query(), Vec::new());
    assert_eq!(remedies(&remarks.unwrap().notes), [Remedy::RecordFlow]);
}

#[test]
fn pt_gives_each_instruction_that_ran_and_annotate_counts_them() {
    let program = pt::Program::random(3);
    let (run, binary) = (program.run(1, 3_000), program.binary("/app"));
    let trace = run.trace();
    let code = hwtrace::symbols::Binary::from_elf(binary.elf().bytes().to_vec()).unwrap();
    let recording =
        Recording::new(BareTrace::from_bytes(trace).into_perf_data(AuxKind::INTEL_PT).unwrap())
            .with_binary("/app", code, 0);
    let rows = json_lines(&instructions(&recording.query(), Format::Jsonl));
    let truth = Vec::from_iter(run.executed().iter().map(|it| json!(format!("{:#x}", it.ip))));
    assert!(rows.iter().map(|row| &row["ip"]).eq(&truth));
    assert!(rows.iter().all(|row| row["kind"] == "instruction" && row["text"].is_string()));

    let mut counts = BTreeMap::new();
    for row in rows.iter().filter(|row| row["symbol"] == "main") {
        *counts.entry(row["offset"].as_u64()).or_insert(0) += 1;
    }
    let listed =
        json_lines(&annotated(&Annotate::new(["main"]), &recording.query(), Format::Jsonl));
    let listed = listed.iter().map(|row| (row["offset"].as_u64(), row["weight"].as_u64().unwrap()));
    assert!(!counts.is_empty() && listed.filter(|it| it.1 > 0).eq(counts));
}

#[test]
fn instructions_depend_on_neither_cuts_nor_filters() {
    let simulated = etm::Simulation { instructions: 6_000, ..etm::Simulation::default() }.run();
    let traced = pt::Simulation { instructions: 6_000, ..pt::Simulation::default() }.run();
    for (recorded, count) in
        [(simulated.recorded, simulated.instructions), (traced.recorded, traced.instructions)]
    {
        let recording = open(recorded);
        let whole = instructions(&recording.query().threads(NonZeroUsize::MIN), Format::Jsonl);
        let rows = json_lines(&whole);
        assert_eq!(rows.iter().filter(|row| row["text"].is_string()).count() as u64, count);
        let cut = recording.query().threads(3.try_into().unwrap()).piece_rows(40);
        assert!(instructions(&cut, Format::Jsonl) == whole);
        assert_eq!(instructions(&cut, Format::Text).lines().count(), rows.len());
        assert_csv_matches_json(|format| instructions(&cut, format));

        let of_main =
            instructions(&recording.query().filter(Filter::new().symbols(["main"])), Format::Jsonl);
        assert!(json_lines(&of_main).iter().eq(rows.iter().filter(|row| row["symbol"] == "main")));
    }
}

#[test]
fn aarch32_has_addresses_and_no_text() {
    let program = etm::Program::assemble(etm::Isa::Aarch32, 3, 60);
    let run = program.run(2, 5_000);
    let rows = json_lines(&instructions(&open(run.recorded()).query(), Format::Jsonl));
    assert!(rows.iter().all(|row| row["kind"] == "instruction" && row["text"].is_null()));
    let mut rows = rows.iter();
    for branch in run.branches().iter().filter(|branch| branch.instructions > 0) {
        let last = rows.nth(branch.instructions as usize - 1).unwrap();
        assert!(
            branch.kind.is_asynchronous() || last["ip"] == format!("{:#x}", branch.ip.unwrap())
        );
    }
    assert_eq!(rows.next(), None);
}

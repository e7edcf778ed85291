//! Call stacks, registers and branch stacks in rows.

use hwtrace::abi::{
    Attr, Body, BranchSampleType, BranchStack, DeferredCallchain, Endian, Misc, Reader,
    RegisterAbi, Registers, Sample, SampleType, UserStack, Words,
};
use hwtrace_report::{Format, Script};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::{Program, Setup, Story};
use serde_json::{Value, json};

use crate::support::*;

const KERNEL: u64 = -128i64 as u64;
const USER: u64 = -512i64 as u64;
const DEFERRED: u64 = -640i64 as u64;
const MAIN: u64 = 0x40_1000;
const PARSE: u64 = 0x40_1040;
const READ: u64 = 0xffff_8000_8000_1000;

fn words(values: &[u64]) -> Words<'static> {
    Words::new(
        values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>().leak(),
        Endian::Little,
    )
}

/// One sample at `ip`, of a program in which `parse` has `peek` inlined, and then what `after` adds.
fn sampled(
    ip: u64,
    configure: impl FnOnce(&mut Attr),
    fill: impl FnOnce(&mut Sample<'_>),
    after: impl FnOnce(&mut Story),
) -> Opened {
    let elf = ElfBuilder::new(Machine::Aarch64).function("main", 0x40).function("parse", 0x40);
    let elf = elf.line("main", 0, "/src/app.c", 3).line("parse", 0, "/src/app.c", 20).line(
        "parse",
        0x10,
        "/src/peek.h",
        7,
    );
    let app = Program::from_elf(
        "/bin/app",
        0,
        elf.inlined("parse", 0x10..0x20, "peek", "/src/app.c", 21),
    );
    let mut setup = Setup::without_trace().sampling("cycles", 100, SampleType::empty());
    configure(&mut setup.sampled[0].attr);
    let mut story = Story::new(setup);
    story.name(SERVER, "server").map(SERVER, &app).map_kernel(&Program::kernel(0, &["sys_read"]));
    after(story.at(1_000_000_000).sample_with("cycles", SERVER, ip, fill));
    open(story.finish())
}

fn chained(ip: u64, chain: &[u64], after: impl FnOnce(&mut Story)) -> Opened {
    let chain = words(chain);
    sampled(
        ip,
        |attr| attr.sample_type |= SampleType::CALLCHAIN,
        |sample| sample.callchain = Some(chain),
        after,
    )
}

/// `main` ends in its call, so its return address is the start of `parse`.
fn through_the_kernel() -> Opened {
    chained(READ + 8, &[KERNEL, READ + 8, USER, PARSE + 0x14, PARSE, 0], |_| {})
}

fn row(recording: &Opened, script: Script) -> Value {
    json_lines(&written(|out| script.write(&recording.query(), out))).remove(0)
}

fn symbols(recording: &Opened) -> Vec<String> {
    let row = row(recording, Script::new(Format::Jsonl).inlined(false));
    row["stack"]
        .as_array()
        .unwrap()
        .iter()
        .map(|frame| frame["symbol"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_stack_has_the_kernel_then_inlined_calls_then_callers_by_their_call() {
    let row = row(&through_the_kernel(), Script::new(Format::Jsonl).lines(true));
    let expected = json!([
        {"ip": "0xffff800080001008", "symbol": "sys_read", "offset": 8, "dso": "[kernel.kallsyms]"},
        {"ip": "0x401054", "symbol": "peek", "dso": "/bin/app", "file": "/src/peek.h", "line": 7, "inlined": true},
        {"ip": "0x401054", "symbol": "parse", "offset": 20, "dso": "/bin/app", "file": "/src/app.c", "line": 21},
        {"ip": "0x401040", "symbol": "main", "offset": 64, "dso": "/bin/app", "file": "/src/app.c", "line": 3},
    ]);
    assert_eq!((&row["stack"], &row["stack_end"]), (&expected, &json!("call-chain")));
    assert_eq!(symbols(&through_the_kernel()), ["sys_read", "parse", "main"]);
}

#[test]
fn text_is_what_tools_that_collapse_stacks_expect() {
    let expected = "server      10/10      [000] 1.000000000:        100 cycles: \n\
        \tffff800080001008 sys_read+0x8 ([kernel.kallsyms])\n\
        \t          401054 peek (inlined)\n\
        \t          401054 parse+0x14 (/bin/app)\n\
        \t          401040 main+0x40 (/bin/app)\n\n";
    assert_eq!(script(&through_the_kernel().query(), Format::Text), expected);
}

#[test]
fn csv_holds_a_stack_as_json() {
    let recording = through_the_kernel();
    let csv = csv_rows(&script(&recording.query(), Format::Csv)).remove(0);
    assert_eq!(
        serde_json::from_str::<Value>(&csv["stack"]).unwrap(),
        row(&recording, Script::new(Format::Jsonl))["stack"]
    );
}

#[test]
fn a_deferred_chain_is_joined_to_its_sample() {
    let later = DeferredCallchain { cookie: 77, callchain: words(&[PARSE, MAIN + 8]) };
    let write_later =
        |story: &mut Story| _ = story.record(SERVER, Misc::empty(), Body::DeferredCallchain(later));
    assert_eq!(
        symbols(&chained(READ, &[KERNEL, READ, DEFERRED, 77], write_later)),
        ["sys_read", "parse", "main"]
    );
    assert_eq!(symbols(&chained(READ, &[KERNEL, READ, DEFERRED, 78], write_later)), ["sys_read"]);
}

#[test]
fn an_empty_chain_leaves_the_sampled_instruction() {
    assert_eq!(symbols(&chained(PARSE, &[], |_| {})), ["parse"]);
}

#[test]
fn registers_are_named_by_the_recordings_architecture() {
    let configure = |attr: &mut Attr| {
        (attr.sample_type, attr.sample_regs_user) = (SampleType::REGS_USER, 1 | 1 << 30 | 1 << 46)
    };
    let registers = Registers::new(RegisterAbi::BITS_64, words(&[0, MAIN, 4]));
    let recording =
        sampled(PARSE, configure, |sample| sample.user_registers = Some(registers), |_| {});
    let row = row(&recording, Script::new(Format::Jsonl));
    assert_eq!(
        (&row["regs"], row.get("stack")),
        (&json!({"x0": "0x0", "lr": "0x401000", "vg": "0x4"}), None)
    );
    assert!(script(&recording.query(), Format::Text).ends_with(" x0:0x0 lr:0x401000 vg:0x4\n"));
}

fn copying_stacks(attr: &mut Attr) {
    attr.sample_type = SampleType::CALLCHAIN | SampleType::REGS_USER | SampleType::STACK_USER;
    (attr.sample_regs_user, attr.sample_stack_user) = (0xf << 29, 32);
}

#[test]
fn a_copied_stack_is_unwound_below_the_kernels_chain() {
    // With no tables, the frame record at the frame pointer leads to `main`, and then ends the chain.
    let (sp, copy) = (0x7000, [0x7010, MAIN + 8, 0, 0]);
    let bytes = copy.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>().leak();
    let fill = |sample: &mut Sample<'_>| {
        sample.callchain = Some(words(&[KERNEL, READ]));
        sample.user_registers =
            Some(Registers::new(RegisterAbi::BITS_64, words(&[sp, MAIN + 8, sp, PARSE + 4])));
        sample.user_stack = Some(UserStack { bytes, valid: 32 });
    };
    assert_eq!(
        symbols(&sampled(READ, copying_stacks, fill, |_| {})),
        ["sys_read", "parse", "main"]
    );
}

#[test]
fn a_kernel_thread_has_no_user_stack() {
    let recording = sampled(
        READ,
        copying_stacks,
        |sample| sample.callchain = Some(words(&[KERNEL, READ])),
        |_| {},
    );
    assert_eq!(row(&recording, Script::new(Format::Jsonl))["stack_end"], "no-user-stack");
    assert_eq!(symbols(&recording), ["sys_read"]);
}

fn branched(format: BranchSampleType) -> Opened {
    let mispredicted_after_9_cycles = 1 | 9 << 4;
    let bytes = [1, MAIN + 4, PARSE, mispredicted_after_9_cycles]
        .iter()
        .flat_map(|word| word.to_le_bytes())
        .collect::<Vec<_>>();
    let branches =
        BranchStack::parse(&mut Reader::new(bytes.leak(), Endian::Little), format).unwrap();
    let configure = |attr: &mut Attr| {
        (attr.sample_type, attr.branch_sample_type) = (SampleType::BRANCH_STACK, format)
    };
    sampled(PARSE, configure, |sample| sample.branches = Some(branches), |_| {})
}

#[test]
fn a_branch_stack_is_listed() {
    let recording = branched(BranchSampleType::ANY);
    let expected = json!([{"ip": "0x401004", "symbol": "main", "target": "0x401040", "target_symbol": "parse", "mispredicted": true, "cycles": 9}]);
    assert_eq!(row(&recording, Script::new(Format::Jsonl))["branches"], expected);
    assert!(script(&recording.query(), Format::Text).ends_with(" 0x401004/0x401040/M/-/-/9\n"));
}

#[test]
fn a_branch_stack_of_calls_is_a_call_stack() {
    let recording = branched(BranchSampleType::CALL_STACK);
    assert_eq!(symbols(&recording), ["parse", "main"]);
    assert_eq!(row(&recording, Script::new(Format::Jsonl))["stack_end"], "branch-stack");
}

//! Samples and SPE records in Perfetto's format, read without the writer's schema.

use std::collections::BTreeMap;

use hwtrace::abi::{Endian, SampleType, Words};
use hwtrace_report::{Export, ExportFormat};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::{Program, Setup, Story};

use crate::flow_exports::timeline::{field, fields};
use crate::support::*;

const EVENT_NAMES: u32 = 2;
const ANNOTATION_NAMES: u32 = 3;
const FUNCTION_NAMES: u32 = 5;
const FRAMES: u32 = 6;
const CALLSTACKS: u32 = 7;
const ANNOTATION_STRINGS: u32 = 29;

fn number(message: &[u8], path: &[u32]) -> Option<u64> {
    field(message, path).map(|it| it.0)
}

fn text<'a>(message: &'a [u8], path: &[u32]) -> Option<&'a str> {
    field(message, path).map(|it| str::from_utf8(it.1).unwrap())
}

/// A line for each sample and each instant.
fn drawn(recording: &Opened) -> Vec<String> {
    let trace = exported(Export::new(ExportFormat::Perfetto), &recording.query());
    let (mut interned, mut names, mut lines) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for (_, _, packet) in fields(&trace) {
        let sequence = number(packet, &[10]).unwrap();
        for (table, _, entry) in field(packet, &[12]).map_or(vec![], |it| fields(it.1)) {
            assert!(interned.insert((sequence, table, number(entry, &[1])), entry).is_none());
        }
        if let Some(name) = text(packet, &[59, 12, 1, 10]) {
            names.insert((None, Some(sequence)), name);
        }
        if let Some(name) = text(packet, &[60, 4, 5]).or(text(packet, &[60, 2])) {
            names.insert((number(packet, &[60, 1]), None), name);
        }
        let get = |table, iid| interned[&(sequence, table, iid)];
        let string = |table, iid| text(get(table, iid), &[2]).unwrap();
        let time = number(packet, &[8]).unwrap_or(0) % 1_000_000_000;
        if let Some((_, sample)) = field(packet, &[66]) {
            let frames = fields(get(CALLSTACKS, number(sample, &[4]))).into_iter().skip(1);
            let frames = frames.map(|(_, iid, _)| get(FRAMES, Some(iid)));
            let stack = Vec::from_iter(frames.map(|it| string(FUNCTION_NAMES, number(it, &[2]))));
            let [tid, count] = [3, 6].map(|tag| number(sample, &[tag]).unwrap());
            let event = names[&(None, Some(sequence))];
            lines.push(format!("{time} {tid} {event}={count} {}", stack.join(";")));
        }
        if let Some((_, event)) = field(packet, &[11]) {
            let (track, name) = (names[&(number(event, &[11]), None)], number(event, &[10]));
            let mut line = format!("{time} {track} {}", string(EVENT_NAMES, name));
            for (.., argument) in fields(event).into_iter().filter(|it| it.0 == 4) {
                let value = match fields(argument)[1] {
                    (3, number, _) => number.to_string(),
                    (7, address, _) => format!("{address:#x}"),
                    (17, iid, _) => string(ANNOTATION_STRINGS, Some(iid)).replace(' ', "+"),
                    other => panic!("{other:?}"),
                };
                line += &format!(" {}={value}", string(ANNOTATION_NAMES, number(argument, &[1])));
            }
            lines.push(line);
        }
    }
    lines
}

#[test]
fn operations_have_their_costs_and_gaps_are_marked() {
    let expected = [
        "100 worker main cpu=1 ip=0x401008 addr=0xffff1230 op=load events=retired+l1d-refill \
         source=dram total_latency=300 issue_latency=20 translation_latency=0",
        "200 worker main cpu=1 ip=0x401010 target=0x401044 op=branch events=mispredicted \
         total_latency=9",
        "300 unknown thread on CPU 0 [unknown] cpu=0 ip=0x1234 op=other",
        "400 server [gone.so] cpu=0 ip=0x7010 addr=0x9000 weight=77",
        "400 10 faults=500 [gone.so]",
        "500 gaps gap: truncated",
        "600 gaps gap: lost-records",
    ];
    assert_eq!(drawn(&open(one_of_each(Setup::default()).0)), expected);
}

#[test]
fn samples_have_their_stacks_and_each_event_its_own_count() {
    let elf = ElfBuilder::new(Machine::X86_64).function("main", 0x40).function("parse", 0x40);
    let elf = elf.line("parse", 0, "app.c", 20).inlined("parse", 0x10..0x20, "peek", "app.c", 21);
    let app = Program::from_elf("/bin/app", 0, elf);
    let setup = Setup::without_trace().sampling("cycles", 9, SampleType::CALLCHAIN);
    let mut story = Story::new(setup.sampling("faults", 500, SampleType::empty()));
    story.name(SERVER, "server").name(WORKER, "worker").map(SERVER, &app);
    let (main, parse) = (app.address("main"), app.address("parse"));
    for (time, task, ip) in [(100, SERVER, parse + 0x10), (200, WORKER, 0x10), (300, SERVER, parse)]
    {
        // The caller's last instruction is its call.
        let chain = Words::new(words([ip, parse]), Endian::Little);
        story.at(time).sample_with("cycles", task, ip, |sample| sample.callchain = Some(chain));
    }
    story.at(400).sample("faults", SERVER, main);
    let expected = [
        "100 10 cycles=9 main;parse;peek",
        "200 11 cycles=18 main;[unknown]",
        "300 10 cycles=27 main;parse",
        "400 10 faults=500 main",
    ];
    assert_eq!(drawn(&open(story.finish())), expected);
}

#[test]
fn rows_with_no_times_say_what_to_record() {
    let setup = Setup::without_trace().sampling("cycles", 9, SampleType::empty());
    let mut story = Story::new(setup.without_fields(SampleType::TIME));
    story.sample("cycles", SERVER, 0x1000);
    let (export, recording) = (Export::new(ExportFormat::Perfetto), open(story.finish()));
    let error = export.write(&recording.query(), Vec::new()).unwrap_err();
    assert!(error.to_string().contains("ts_enable=1"), "{error}");
}

//! Libraries that were mapped out of one Android package.

use hwtrace::abi::{Body, CpuMode, Mmap};
use hwtrace::spe::Events;
use hwtrace_report::{Export, ExportFormat, View};
use hwtrace_testkit::elf::{ElfBuilder, Machine, packing};
use hwtrace_testkit::{Story, Task, op};
use serde_json::json;

use crate::support::*;

const STARTS: [u64; 2] = [0x7000_0000, 0x7000_8000];

/// Each library has a `step`. The second's lies 0x40 further on, and is the busier.
fn two_libraries() -> Opened {
    let library = || ElfBuilder::new(Machine::Aarch64).pie(true);
    let first = library().function("step", 0x80).line("step", 0, "/src/a.c", 3).build();
    let second = library().function("init", 0x40).function("step", 0x40);
    let second = second.line("step", 0, "/src/b.c", 7).build();
    let (apk, offsets) = packing::apk(&[("a.so", first.bytes()), ("b.so", second.bytes())], 0x1000);
    let (mut story, Task { pid, tid }) = (Story::default(), SERVER);
    for (start, offset) in STARTS.into_iter().zip(offsets) {
        let (offset, path) = (offset + first.text().offset, b"/base.apk");
        let mmap = Mmap { pid, tid, start, length: 0x1000, offset, details: None, path };
        story.record(SERVER, CpuMode::USER.into(), Body::Mmap(mmap));
    }
    story.at(100).switch_in(SERVER).at(200);
    for start in [STARTS[0], STARTS[1], STARTS[1]] {
        story.spe(op::branch(start + 0x48, start + 0x40).with_events(Events::RETIRED));
    }
    open(story.finish().with_file("/base.apk", &apk))
}

#[test]
fn functions_of_one_name_have_the_lines_of_their_own_libraries() {
    let rows = columns(&two_libraries().query(), View::Function, &["symbol", "file", "line"]);
    assert_eq!(rows, json!([["step", "/src/b.c", 7], ["step", "/src/a.c", 3]]));
}

#[test]
fn an_optimiser_gets_the_busiest_library_alone() {
    let recording = two_libraries();
    let text = |format| String::from_utf8(exported(Export::new(format), &recording.query()));
    assert_eq!(text(ExportFormat::Bolt).unwrap(), "B 1048 1040 2 0\n");
    assert_eq!(text(ExportFormat::AutoFdo).unwrap(), "0\n1\n1048:2\n1\n1048->1040:2\n");
}

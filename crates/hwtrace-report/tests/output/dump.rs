//! Every packet, on a line of its own.

use hwtrace::abi::AuxFlags;
use hwtrace::spe::Events;
use hwtrace::{Cpu, GapReason};
use hwtrace_report::{Format, GapTally};
use hwtrace_testkit::{Setup, Story, op};
use serde_json::json;

use crate::support::*;

fn tally(story: Story) -> GapTally {
    hwtrace_report::dump(&open(story.finish()), |_, _| true, Format::Text, std::io::sink())
        .unwrap()
        .gaps
}

#[test]
fn lines_are_laid_out_as_perfs_are() {
    let branch = op::branch(0x40_1000, 0x40_1040).with_events(Events::RETIRED | Events::NOT_TAKEN);
    let mut story = Story::default();
    story.on(2).at(100).spe(branch.with_total_latency(300)).trace(&[0, 0, 0]);
    let text = dump(&open(story.finish()), Format::Text);
    assert_eq!(
        text.lines().skip(1).collect::<Vec<_>>(),
        [
            "buffer 2, offset 0x0, CPU 2",
            ". ... ARM SPE data: size 0x28 bytes",
            ".  00000000:  b0 00 10 40 00 00 00 00 80                      PC 0x401000 el0 ns=1",
            ".  00000009:  4a 01                                           B COND",
            ".  0000000b:  42 42                                           EV RETIRED NOT-TAKEN",
            ".  0000000d:  98 2c 01                                        LAT 300 TOT",
            ".  00000010:  b1 40 10 40 00 00 00 00 80                      TGT 0x401040 el0 ns=1",
            ".  00000019:  71 a4 42 0f 00 00 00 00 00                      TS 1000100",
            ".  00000022:  00 00 00 00 00 00                               PAD",
        ]
    );
}

#[test]
fn chunks_come_in_file_order_and_only_from_the_wanted_buffers() {
    let mut story = Story::new(Setup { timestamps: false, ..Setup::default() });
    for (cpu, pc) in [(1, 0x10), (0, 0x20), (2, 0x30), (1, 0x40)] {
        story.on(cpu).spe(op::other(pc)).drain(AuxFlags::empty());
    }
    let (recording, wanted) = (open(story.finish()), |cpu, _| cpu != Some(Cpu(2)));
    let rows =
        json_lines(&written(|out| hwtrace_report::dump(&recording, wanted, Format::Jsonl, out)));
    let first_packet = |buffer, chunk_offset, pc: u8| {
        json!({
            "buffer": buffer, "chunk_offset": chunk_offset, "offset": 0,
            "bytes": format!("b0{pc:x}00000000000080"), "packet": format!("PC {pc:#x} el0 ns=1"),
        })
    };
    assert_eq!(
        rows.into_iter().filter(|row| row["offset"] == 0).collect::<Vec<_>>(),
        [first_packet(1, 0, 0x10), first_packet(0, 0, 0x20), first_packet(1, 12, 0x40)]
    );
}

#[test]
fn csv_agrees_with_json_key_by_key() {
    let recording = open(one_of_each(Setup::default()).0);
    assert_csv_matches_json(|format| dump(&recording, format));
}

#[test]
fn each_run_of_bad_bytes_is_one_gap_beside_the_side_bands() {
    let mut story = Story::default();
    story.at(100).trace(&[0xff, 0xff]).spe(op::other(0x10)).trace(&[0xff]);
    story.drain(AuxFlags::TRUNCATED);
    assert!(tally(story).iter().eq([(GapReason::Truncated, 1), (GapReason::BadPacket, 2)]));
}

#[test]
fn a_packet_that_spans_chunks_is_no_gap() {
    let mut story = Story::default();
    story.at(100).spe(op::other(0xaaaa_ffff_1000)).report(AuxFlags::empty());
    story.copy(3).copy(usize::MAX);
    assert_eq!(tally(story).to_string(), "no gaps");
}

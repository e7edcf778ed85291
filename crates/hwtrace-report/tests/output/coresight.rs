//! CoreSight trace in `info` and in the export, which OpenCSD's own tool then reads.

use std::fs;
use std::process::Command;

use hwtrace::Cpu;
use hwtrace::abi::{AuxFlags, AuxHardwareId, Body, Misc, PmuType, SampleType};
use hwtrace::data::{CoreSightInfo, Tracer, TracerKind};
use hwtrace_report::{Export, ExportError, ExportFormat};
use hwtrace_testkit::elf::{ElfBuilder, Layout, Machine};
use hwtrace_testkit::live::{self, Need};
use hwtrace_testkit::{Program, Setup, Story};
use serde_json::json;
use tempfile::TempDir;

use crate::info::section;
use crate::support::*;

const RAW: AuxFlags = AuxFlags::from_bits_retain(0x100);
const FRAMES: AuxFlags = AuxFlags::empty();
const SYNC: [u8; 12] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80];

/// A recording of two CPUs with such tracers.
fn story(kind: TracerKind) -> Story {
    let mut info = CoreSightInfo::new(PmuType::RAW);
    for cpu in 0..2 {
        let id = (0x10 + 2 * cpu).into();
        let mut registers =
            vec![0, id, 0x2800_0ea1, 0x4100_f423, 0x2000_1088, 0, 0xcc, 0x4770_5a13];
        registers.truncate(kind.register_names().len());
        info.tracers.push(Tracer::new(Cpu(cpu), kind, registers));
    }
    let mut story = Story::new(Setup { target: Some(SERVER), ..Setup::without_trace() }.sampling(
        "cs_etm//",
        1,
        SampleType::empty(),
    ));
    story.aux_info(&info.to_aux_info());
    story
}

/// Frames that each name the source and carry one byte.
fn frames(id: u8, bytes: &[u8]) -> Vec<u8> {
    let frame =
        |&byte| u128::from_le_bytes([id << 1 | 1, byte, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
    bytes.iter().map(frame).flat_map(u128::to_le_bytes).collect()
}

/// ETMv4 packets that start in 64-bit user code at an address, and take one branch.
fn run_from(address: u64) -> Vec<u8> {
    let low = [(address >> 2) as u8 & 0x7f, (address >> 9) as u8 & 0x7f];
    [&SYNC[..], &[0x01, 0x00, 0x04, 0x85], &low, &address.to_le_bytes()[2..], &[0x30, 0xf7]]
        .concat()
}

struct Exported {
    folder: TempDir,
    notes: String,
}

impl Exported {
    fn of(story: Story) -> Result<Self, ExportError> {
        let (recording, folder) = (open(story.finish()), TempDir::new().unwrap());
        let remarks = Export::new(ExportFormat::OpenCsd).save(&recording.query(), &folder)?;
        Ok(Self { folder, notes: causes(&remarks.notes).join("\n") })
    }

    fn file(&self, name: &str) -> Vec<u8> {
        fs::read(self.folder.path().join(name)).unwrap()
    }

    fn listing(&self, options: &[&str]) -> Option<String> {
        let mut lister = Command::new("trc_pkt_lister");
        // It writes a log into its working directory.
        lister.current_dir(self.folder.path());
        lister.arg("-logstdout").arg("-ss_dir").arg(self.folder.path()).args(options);
        let output = live::or_skip(Need::OpenCsd, lister.output())?;
        let listing = String::from_utf8(output.stdout).unwrap();
        assert!(!listing.contains("rror") && !listing.contains("Warning"), "{listing}");
        Some(listing)
    }
}

#[test]
fn a_shared_sink_is_split_by_id_whichever_ring_it_was_emptied_into() {
    let story = || {
        let mut story = story(TracerKind::ETM4);
        story.on(1).at(10).trace(&frames(0x10, b"ab")).trace(&frames(0x12, b"x"));
        // This frame ends in the midst of a source's bytes, and the next stretch names none.
        story.trace(&[0x43; 1]).trace(&[0; 15]).drain(FRAMES);
        story.on(0).at(20).trace(&[2; 16]).trace(&frames(0x10, b"c")).trace(b"cut").drain(FRAMES);
        story
    };
    let exported = Exported::of(story()).unwrap();
    assert_eq!([exported.file("id-0x10.bin"), exported.file("id-0x12.bin")], [&b"abc"[..], b"x"]);
    assert_eq!(exported.file("frames.bin").len(), 7 * 16);
    assert!(
        exported.notes.contains("id-0x21.bin holds 14 bytes from a source"),
        "{}",
        exported.notes
    );
    assert!(exported.notes.contains("unowned.bin holds 15 bytes"), "{}", exported.notes);

    let recording = open(story().finish());
    assert_eq!(
        section(&recording, "stream", &["cpu", "trace_id", "packing", "bytes"]),
        json!([
            [0, "0x10", "frames", 3],
            [1, "0x12", "frames", 1],
            [null, "0x21", "frames", 14],
            [null, null, "unowned", 15]
        ])
    );
    assert_eq!(
        section(&recording, "tracer", &["cpu", "tracer", "trace_id", "id_from"]),
        json!([[0, "etm4", "0x10", "header"], [1, "etm4", "0x12", "header"]])
    );
}

#[test]
fn two_sinks_may_give_one_id_to_two_cpus() {
    let mut story = story(TracerKind::ETM4);
    for (cpu, sink, address) in [(0, 0xa, 0x1000), (1, 0xb, 0x2000)] {
        let report = Body::AuxHardwareId(AuxHardwareId { id: 1 << 56 | sink << 8 | 0x02 });
        story.on(cpu).record(SERVER, Misc::empty(), report).trace(&frames(2, &run_from(address)));
    }
    let exported = Exported::of(story).unwrap();
    assert_eq!(exported.file("id-0x02-sink-0xb.bin"), run_from(0x2000));
    assert!(exported.notes.contains("another buffer: frames-sink-0xb"), "{}", exported.notes);
    let Some(listing) = exported.listing(&["-src_name", "frames-sink-0xb"]) else { return };
    assert!(listing.contains("ID:2;") && listing.contains("Addr=0x0000000000002000"), "{listing}");
}

#[test]
fn opencsd_follows_the_program_through_its_exported_code() {
    const NOP_NOP_RET: [u32; 3] = [0xd503_201f, 0xd503_201f, 0xd65f_03c0];
    let code = NOP_NOP_RET.map(u32::to_le_bytes).concat();
    for (kind, layout) in [(TracerKind::ETM4, Layout::Gnu), (TracerKind::ETE, Layout::Lld)] {
        let elf = ElfBuilder::new(Machine::Aarch64).pie(true).layout(layout).code("main", &code);
        let (app, mut story) = (Program::from_elf("/bin/app", 0x55_0000_0000, elf), story(kind));
        let main = app.address("main");
        story.exec(SERVER, "app").map(SERVER, &app).at(10).on(1);
        match kind {
            TracerKind::ETE => story.trace(&run_from(main)).drain(RAW),
            _ => story.trace(&frames(0x12, &run_from(main))).drain(FRAMES),
        };
        story.at(20).exit(SERVER);
        let exported = Exported::of(story).unwrap();
        let stream = if kind == TracerKind::ETE { "raw-cpu1.bin" } else { "id-0x12.bin" };
        assert_eq!((exported.file(stream), &*exported.notes), (run_from(main), ""));
        let Some(listing) = exported.listing(&["-decode"]) else { continue };
        let range = format!("exec range={main:#x}:[{:#x}] num_i(3)", main + 12);
        assert!(listing.contains(&range), "{listing}");
    }
}

#[test]
fn opencsd_takes_the_tracers_of_32_bit_cores() {
    for (identity, protocol) in [(0x410c_f250, "ETMV3"), (0x411c_f312, "PTM")] {
        let (mut info, mut story) = (CoreSightInfo::new(PmuType::RAW), story(TracerKind::ETM4));
        info.tracers.push(Tracer::new(
            Cpu(0),
            TracerKind::ETM3,
            vec![0, 0x10, 0x344008f2, identity],
        ));
        story.aux_info(&info.to_aux_info()).trace(&frames(0x10, &SYNC[6..]));
        let Some(listing) = Exported::of(story).unwrap().listing(&[]) else { return };
        assert!(
            listing.contains(&format!("printer {protocol}")) && listing.contains("SYNC"),
            "{listing}"
        );
    }
}

#[test]
fn a_recording_without_such_trace_is_refused() {
    for (story, why) in
        [(Story::default(), "needs CoreSight"), (story(TracerKind::ETE), "holds none")]
    {
        let error = Exported::of(story).err().unwrap().to_string();
        assert!(error.contains(why), "{error}");
    }
}

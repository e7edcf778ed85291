//! What samples carry: counts, data sources and fields. Also losses, and filters that keep none.

use std::io::Cursor;

use hwtrace::abi::{
    Attr, Body, Counts, Endian, LostSamples, Misc, PmuType, ReadFormat, Reader, Record, Sample,
    SampleType,
};
use hwtrace::data::{Event, Header, TracingData, Writer};
use hwtrace::{Filter, GapReason, Query, Recording};
use hwtrace_report::{Export, ExportFormat, Format, Report, Script, View};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::{Program, Setup, Story, Task};
use serde_json::json;

use crate::support::*;

fn story(setup: Setup) -> (Story, [u64; 2]) {
    let (mut story, app) = (Story::new(setup), Program::new("/bin/app", 0, &["main", "parse"]));
    story.name(SERVER, "server").name(WORKER, "worker").map(SERVER, &app).at(100);
    (story, ["main", "parse"].map(|name| app.address(name)))
}

#[test]
fn a_groups_counts_are_events_of_their_own() {
    const SAMPLES: u64 = 10_000;
    let format = ReadFormat::GROUP | ReadFormat::ID;
    let setup = Setup::without_trace().sampling("cycles", 1, SampleType::READ);
    let mut setup = setup.sampling("faults", 0, SampleType::READ);
    setup.sampled.iter_mut().for_each(|event| event.attr.read_format = format);
    let (mut story, [main, parse]) = story(setup);
    // So many samples lie in several runs, which threads share. Only `parse` faults.
    for turn in 1..=SAMPLES {
        let values = words([2, 10 * turn, 500, 3 * (turn / 2), 501]);
        let counts = Counts::parse(&mut Reader::new(values, Endian::Little), format).unwrap();
        let ip = if turn % 2 == 0 { parse } else { main };
        story.at(100 + turn).sample_with("cycles", SERVER, ip, |it| it.counts = Some(counts));
    }
    let recording = open(story.finish());
    assert_eq!(
        columns(&recording.query(), View::Function, &["event", "symbol", "period"]),
        json!([
            ["cycles", "main", 50_000],
            ["cycles", "parse", 50_000],
            ["faults", "parse", 15_000]
        ])
    );
    #[cfg(all(feature = "parquet", target_endian = "little"))]
    crate::exports::table::assert_matches_script(&recording);
    let faults = recording.query().filter(Filter::new().events(["faults"]));
    assert_eq!(exported(Export::new(ExportFormat::Folded), &faults), b"server;parse 15000\n");
    assert_eq!(
        json_lines(&script(&faults, Format::Jsonl))[1]["counts"],
        json!([{"event": "cycles", "period": 10, "value": 40}, {"event": "faults", "period": 3, "value": 6}])
    );
}

#[test]
fn data_sources_of_samples_give_sources_and_sharing() {
    const STORE: u64 = 0x4;
    const L1_LOAD: u64 = 0x2 | (0x2 | 0x8) << 5;
    const PEER_LOAD: u64 = 0x2 | (0x2 | 0x40) << 5 | 0x10 << 19;
    let fields = SampleType::ADDR | SampleType::DATA_SRC | SampleType::PERIOD;
    let setup = Setup::without_trace().sampling("loads", 1, fields).sampling("stores", 1, fields);
    let (mut story, [main, _]) = story(setup);
    for (event, task, address, source, period) in [
        ("loads", SERVER, 0x9000, PEER_LOAD, 1),
        ("loads", SERVER, 0x9000, PEER_LOAD, 1),
        ("stores", WORKER, 0x9000, STORE, 1),
        ("loads", SERVER, 0xa000, PEER_LOAD, 8),
        ("stores", WORKER, 0xa008, STORE, 1),
        ("loads", SERVER, 0xb000, L1_LOAD, 30),
    ] {
        story.sample_with(event, task, main, |it| {
            (it.addr, it.data_source, it.period) = (Some(address), Some(source), Some(period));
        });
    }
    let recording = open(story.finish());
    let query = recording.query();
    let sources = columns(&query, View::Source, &["source", "samples", "period"]);
    assert_eq!(sources, json!([["l1", 1, 30], ["peer-core", 3, 10]]));
    let lines = columns(&query, View::Sharing, &["cache_line", "sharing", "peer_period", "stores"]);
    assert_eq!(lines, json!([["0xa000", "false", 8, 1], ["0x9000", "true", 2, 1]]));
    assert_csv_matches_json(|format| script(&query, format));
    assert_eq!(json_lines(&script(&query, Format::Jsonl))[0]["source"], "peer-core");
}

#[test]
fn a_tracepoints_fields_are_shown() {
    let format = "name: hit\nID: 9\nformat:\n\tfield:int delta;\toffset:0;\tsize:4;\tsigned:1;\n\
                  \tfield:char comm[8];\toffset:4;\tsize:8;\tsigned:0;\n";
    let mut tracing = TracingData::new(Endian::Little, 4096, b"", b"");
    tracing.add("demo", format.as_bytes()).unwrap();
    let mut attr = Attr::new(PmuType::TRACEPOINT, 9);
    attr.sample_type = SampleType::RAW;
    let mut header = Header::new(vec![Event::new(attr)]);
    header.metadata.tracing_data = Some(tracing);
    let (mut file, mut sample) = (Cursor::new(Vec::new()), Sample::default());
    sample.raw = Some(b"\xfe\xff\xff\xffa\"\x1b\0\0\0\0\0");
    let mut writer = Writer::file(&mut file, header).unwrap();
    writer.record(0, &Record::new(Body::Sample(sample))).unwrap();
    writer.finish().unwrap();

    let recording = Recording::from_bytes(file.get_ref()).unwrap();
    let rows = json_lines(&script(&recording.query(), Format::Jsonl));
    assert_eq!(rows[0]["fields"], json!({"delta": -2, "comm": "a\"\x1b"}));
    let text = script(&recording.query(), Format::Text);
    assert!(text.contains("demo:hit: delta=-2 comm=a\"") && !text.contains('\x1b'), "{text}");
}

#[test]
fn a_loss_has_the_kernels_count_once() {
    for (total, gaps) in
        [(90, "1 gap: 1 lost-records (90 lost)"), (95, "2 gaps: 2 lost-records (95 lost)")]
    {
        let (mut story, _) =
            story(Setup::without_trace().sampling("cycles", 1, SampleType::empty()));
        let total_of_perf = Body::LostSamples(LostSamples { count: total });
        story.lose_records(90).at(0).record(Task::NONE, Misc::empty(), total_of_perf);
        let tally = Report::new(View::Function).table(&open(story.finish()).query()).1;
        assert_eq!(
            (tally.to_string().as_str(), tally.lost(GapReason::LostRecords)),
            (gaps, Some(total))
        );
    }
}

#[test]
fn a_filter_that_keeps_nothing_says_what_there_was() {
    let (mut story, [main, _]) =
        story(Setup::without_trace().sampling("cycles", 1, SampleType::empty()));
    story.on(1).sample("cycles", SERVER, main).on(2).sample("cycles", WORKER, main);
    let recording = open(story.finish());
    let notes = |filter: Filter| {
        let query = || -> Query<'_> { recording.query().filter(filter.clone()) };
        let notes = Script::new(Format::Text).write(&query(), Vec::new()).unwrap().notes;
        assert_eq!(Report::new(View::Thread).table(&query()).0.notes(), notes);
        assert_eq!(
            Export::new(ExportFormat::Folded).write(&query(), Vec::new()).unwrap().notes,
            notes
        );
        causes(&notes).join("\n")
    };
    assert_eq!(notes(Filter::new().comms(["worker"])), "");
    assert!(notes(Filter::new().comms(["typo"])).ends_with("thread names: server, worker"));
    let both = notes(Filter::new().comms(["worker"]).cpus([hwtrace::Cpu(1)]));
    assert!(both.contains("those that pass the others have these CPUs: 2"), "{both}");
}

#[test]
fn vmlinux_means_the_kernel() {
    let (mut story, [main, _]) =
        story(Setup::without_trace().sampling("cycles", 1, SampleType::empty()));
    let kernel = Program::kernel(0, &["schedule"]);
    story.map_kernel(&kernel).at(200).sample("cycles", SERVER, main);
    story.sample("cycles", SERVER, kernel.address("schedule"));
    let recording = open(story.finish());
    let query = recording.query().filter(Filter::new().dsos(["vmlinux"]));
    assert_eq!(columns(&query, View::Function, &["dso"]), json!([["[kernel.kallsyms]"]]));
}

#[test]
fn a_modules_profile_is_in_offsets_of_its_file() {
    const AT: u64 = 0xffff_ffff_c0a0_0000;
    const PATH: &str = "/lib/modules/6.12.0-simulated/disk.ko";
    let code = [0x5a; 16];
    let module = ElfBuilder::new(Machine::Aarch64).relocatable().code("spin", &code).build();
    let offset = module.bytes().windows(code.len()).position(|bytes| bytes == code).unwrap();
    let (mut story, _) = story(Setup::without_trace().sampling("cycles", 1, SampleType::empty()));
    let Task { pid, tid } = Task::NONE;
    let (start, length, path) = (AT, 0x1000, PATH.as_bytes());
    let mmap = hwtrace::abi::Mmap { pid, tid, start, length, offset: 0, details: None, path };
    story.record(Task::NONE, hwtrace::abi::CpuMode::KERNEL.into(), Body::Mmap(mmap));
    story.at(200).sample("cycles", SERVER, AT + 4);
    let recording = open(story.finish().with_file(PATH, module.bytes()));
    let profile = exported(Export::new(ExportFormat::AutoFdo), &recording.query());
    assert_eq!(String::from_utf8(profile).unwrap(), format!("0\n1\n{:x}:1\n0\n", offset + 4));
}

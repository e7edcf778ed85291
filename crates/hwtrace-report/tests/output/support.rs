//! A recording with a row of each kind, the four writers, and readers of what they write.

use std::collections::BTreeMap;
use std::ops::Deref;

use hwtrace::abi::{AuxFlags, SampleType};
use hwtrace::spe::{DataAddress, DataSource, Events, Midr, PhysicalAddress};
use hwtrace::{Finder, Query, Recording};
use hwtrace_report::{Export, Format, Note, Remedy, Script, View};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::{OnDisk, Program, Recorded, Setup, Story, Task, op};
use serde_json::Value;

pub(crate) const SERVER: Task = Task::process(10);
pub(crate) const WORKER: Task = SERVER.thread(11);
pub(crate) const FORMATS: [Format; 3] = [Format::Text, Format::Jsonl, Format::Csv];

/// A recording that sees its own machine's files, and none of this host's.
pub(crate) struct Opened {
    recording: Recording<'static>,
    _disk: OnDisk,
}

impl Deref for Opened {
    type Target = Recording<'static>;

    fn deref(&self) -> &Self::Target {
        &self.recording
    }
}

pub(crate) fn open(recorded: Recorded) -> Opened {
    let disk = recorded.write();
    let finder = Finder::new().symfs(disk.symfs());
    Opened { recording: Recording::open(&disk).unwrap().with_finder(finder), _disk: disk }
}

/// A load, a branch, an operation of which little is known, a sample, and two gaps.
///
/// Also gives the gaps' file offsets.
pub(crate) fn one_of_each(setup: Setup) -> (Recorded, [u64; 2]) {
    let elf = ElfBuilder::new(Machine::Aarch64).function("main", 0x40).function("parse", 0x40);
    let app = Program::from_elf("/bin/app", 0, elf.line("main", 0, "/src/app.c", 12));
    let fields = SampleType::ADDR | SampleType::WEIGHT;
    let setup = Setup { cores: vec![Midr::NEOVERSE_N1; 2], ..setup };
    let mut story = Story::new(setup.sampling("faults", 500, fields));
    story.name(SERVER, "server").name(WORKER, "worker").map(SERVER, &app);
    story.map_range(SERVER, "/lib/gone.so", 0x7000..0x8000);

    let load = op::load(0x40_1008, 0)
        .with_data_address(DataAddress::new(0xffff_1230).with_tag(0x2a))
        .with_physical_address(PhysicalAddress::new(0x8_1230))
        .with_events(Events::RETIRED | Events::L1D_REFILL)
        .with_data_source(DataSource(14));
    let load = load.with_total_latency(300).with_issue_latency(20).with_translation_latency(0);
    story.on(1).at(2_000_000_100).switch_in(WORKER).spe(load);
    let branch = op::branch(0x40_1010, 0x40_1044).with_events(Events::MISPREDICTED);
    story.at(2_000_000_200).spe(branch.with_total_latency(9));
    story.on(0).at(2_000_000_300).spe(op::other(0x1234)).drain(AuxFlags::COLLISION);
    story.at(2_000_000_400).sample_with("faults", SERVER, 0x7010, |sample| {
        (sample.addr, sample.weight) = (Some(0x9000), Some(77));
    });
    let truncated = story.offset();
    story.on(1).at(2_000_000_500).drain(AuxFlags::TRUNCATED);
    let lost = story.offset();
    story.at(2_000_000_600).lose_records(3);
    (story.finish(), [truncated, lost])
}

pub(crate) fn written<T>(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<T>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

pub(crate) fn script(query: &Query<'_>, format: Format) -> String {
    written(|out| Script::new(format).write(query, out))
}

pub(crate) fn report(query: &Query<'_>, view: View, format: Format) -> String {
    written(|out| hwtrace_report::Report::new(view).table(query).0.write(format, out))
}

/// The values of these keys, in each row of a view.
pub(crate) fn columns(query: &Query<'_>, view: View, keys: &[&str]) -> Value {
    let rows = json_lines(&report(query, view, Format::Jsonl));
    rows.iter().map(|row| Value::from_iter(keys.iter().map(|&key| row[key].clone()))).collect()
}

/// Little-endian words, for a sample to borrow.
pub(crate) fn words(words: impl IntoIterator<Item = u64>) -> &'static [u8] {
    Vec::from_iter(words.into_iter().flat_map(u64::to_le_bytes)).leak()
}

pub(crate) fn exported(export: Export, query: &Query<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    export.write(query, &mut bytes).unwrap();
    bytes
}

pub(crate) fn info(recording: &Recording<'_>, format: Format) -> String {
    written(|out| hwtrace_report::info(recording, format, out))
}

pub(crate) fn dump(recording: &Recording<'_>, format: Format) -> String {
    written(|out| hwtrace_report::dump(recording, |_, _| true, format, out))
}

pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    text.lines().map(parse).collect()
}

/// Each row's fields that are not empty, by the header's names.
pub(crate) fn csv_rows(text: &str) -> Vec<BTreeMap<String, String>> {
    let mut lines = text.lines().map(csv_fields);
    let header = lines.next().unwrap();
    let row = |fields: Vec<String>| {
        assert_eq!(fields.len(), header.len(), "{fields:?}");
        header.iter().cloned().zip(fields).filter(|(_, field)| !field.is_empty()).collect()
    };
    lines.map(row).collect()
}

/// Splits a line strictly as RFC 4180 does.
fn csv_fields(line: &str) -> Vec<String> {
    assert!(line.matches('"').count().is_multiple_of(2), "a quote is left open: {line}");
    let mut is_quoted = false;
    let fields = line.split(|c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    });
    let unquote = |field: &str| {
        let inner = field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let unescaped = inner.map_or_else(|| field.to_owned(), |inner| inner.replace("\"\"", ""));
        assert!(!unescaped.contains('"'), "a stray quote: {field}");
        inner.unwrap_or(field).replace("\"\"", "\"")
    };
    fields.map(unquote).collect()
}

/// Requires that CSV has the keys and values of JSON lines, and no others.
#[track_caller]
pub(crate) fn assert_csv_matches_json(write: impl Fn(Format) -> String) {
    fn plain(value: &Value) -> String {
        match value {
            Value::String(text) => text.clone(),
            Value::Array(words) => words.iter().map(plain).collect::<Vec<_>>().join(" "),
            other => other.to_string(),
        }
    }
    let (json, csv) = (json_lines(&write(Format::Jsonl)), csv_rows(&write(Format::Csv)));
    assert!(!json.is_empty());
    assert_eq!(json.len(), csv.len());
    for (json, csv) in json.iter().zip(csv) {
        let fields =
            json.as_object().unwrap().iter().map(|(key, value)| (key.clone(), plain(value)));
        assert_eq!(csv, fields.filter(|(_, field)| !field.is_empty()).collect());
    }
}

/// The lines, with each run of spaces made one, so that no test depends on the widths of columns.
pub(crate) fn squeezed(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

pub(crate) fn causes(notes: &[Note]) -> Vec<String> {
    notes.iter().map(|note| note.cause().to_owned()).collect()
}

pub(crate) fn remedies(notes: &[Note]) -> Vec<Remedy> {
    notes.iter().filter_map(Note::remedy).cloned().collect()
}

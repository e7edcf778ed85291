//! Other tools' formats.

use std::fs;

use hwtrace::abi::{BranchSampleType, BranchStack, Endian, Reader, SampleType, Words};
use hwtrace::spe::{CodeAddress, Events};
use hwtrace_report::{Export, ExportError, ExportFormat, Format, View};
use hwtrace_testkit::elf::{ElfBuilder, Machine};
use hwtrace_testkit::{Program, Setup, Simulation, Story, op};
use serde_json::json;

use crate::support::*;

const MAIN: u64 = 0x40_1000;
const PARSE: u64 = 0x40_1040;
const LIBRARY: u64 = 0x7000_0000;

fn story(setup: Setup) -> Story {
    let elf = ElfBuilder::new(Machine::Aarch64).function("main", 0x40).function("parse", 0x40);
    let elf = elf.line("parse", 0, "/src/app.c", 20).inlined(
        "parse",
        0x10..0x20,
        "peek",
        "/src/app.c",
        21,
    );
    let mut story = Story::new(setup);
    story.name(SERVER, "server").map(SERVER, &Program::from_elf("/bin/app", 0, elf));
    story.map(SERVER, &Program::new("/lib/libz.so", LIBRARY, &["pack"]));
    story.map_range(SERVER, "/lib/gone.so", 0x7000..0x8000).at(100).switch_in(SERVER).at(200);
    story
}

fn lines(export: Export, recording: &Opened) -> Vec<String> {
    String::from_utf8(exported(export, &recording.query()))
        .unwrap()
        .lines()
        .map(Into::into)
        .collect()
}

fn refusal(export: Export, recording: &Opened) -> String {
    export.write(&recording.query(), Vec::new()).unwrap_err().to_string()
}

fn with_stacks() -> Opened {
    let mut story = story(Setup::without_trace().sampling("cycles", 9, SampleType::CALLCHAIN));
    for chain in [&[PARSE + 0x14, PARSE][..], &[PARSE + 0x10, PARSE], &[0x7010, 0x10, MAIN + 8]] {
        let chain_words = Words::new(words(chain.iter().copied()), Endian::Little);
        story
            .sample_with("cycles", SERVER, chain[0], |sample| sample.callchain = Some(chain_words));
    }
    open(story.finish())
}

#[test]
fn folded_stacks_start_at_the_thread_and_end_in_inlined_calls() {
    let (recording, folded) = (with_stacks(), Export::new(ExportFormat::Folded));
    let unknown = "server;main;[unknown];[gone.so] 9";
    assert_eq!(lines(folded.clone(), &recording), [unknown, "server;main;parse;peek 18"]);
    assert_eq!(lines(folded.inlined(false), &recording), [unknown, "server;main;parse 18"]);
}

#[test]
fn several_events_are_folded_apart() {
    assert_eq!(
        lines(Export::new(ExportFormat::Folded), &open(one_of_each(Setup::default()).0)),
        [
            "arm_spe_0//;[unknown];[unknown] 1",
            "arm_spe_0//;worker;main 2",
            "faults;server;[gone.so] 500"
        ]
    );
}

#[test]
fn no_name_changes_the_shape_of_folded_stacks() {
    let names = ["a;b", "two\nlines", "ends 5", "# comment", " ", "</text><script>", "\u{ffff}"];
    let shown =
        ["a:b", r"two\nlines", "ends_5", "_# comment", "[unknown]", "</text><script>", "\u{fffd}"];
    for (name, shown) in names.into_iter().zip(shown) {
        let (program, mut story) =
            (Program::new("/bin/odd", 0x9000_0000, &[name]), story(Setup::default()));
        story
            .name(SERVER, name)
            .map(SERVER, &program)
            .at(300)
            .spe(op::other(program.address(name)));
        let recording = open(story.finish());
        assert_eq!(
            lines(Export::new(ExportFormat::Folded), &recording),
            [format!("{shown};{shown} 1")]
        );
        #[cfg(feature = "flamegraph")]
        {
            let svg = lines(Export::new(ExportFormat::Flamegraph).name(name), &recording).concat();
            assert!(svg.contains("all (1 samples, 100%)") && !svg.contains("<script>"), "{name}");
        }
    }
}

#[test]
fn spe_branches_are_given_in_the_binarys_own_terms() {
    let mut story = story(Setup::default());
    let branch = |from, to, events| op::branch(from, to).with_events(Events::RETIRED | events);
    story.spe(branch(MAIN + 8, PARSE, Events::MISPREDICTED)).spe(branch(
        MAIN + 8,
        PARSE,
        Events::empty(),
    ));
    story.spe(branch(MAIN + 8, PARSE, Events::NOT_TAKEN)).spe(op::other(PARSE));
    story.spe(branch(PARSE + 4, LIBRARY + 0x1000, Events::empty()));
    story.spe(
        branch(PARSE + 12, MAIN, Events::empty())
            .with_previous_target(CodeAddress::new(PARSE + 8, 0)),
    );
    story.spe(branch(LIBRARY + 0x1004, LIBRARY + 0x1000, Events::empty()));
    // One from a wrong path.
    story.spe(op::branch(MAIN + 8, PARSE).with_events(Events::empty()));
    let recording = open(story.finish());

    let bolt = Export::new(ExportFormat::Bolt);
    assert_eq!(
        lines(bolt.clone(), &recording),
        [
            "B 401008 401040 2 1",
            "B 401044 X:0 1 0",
            "B 40104c 401000 1 0",
            "B 401008 40100c 1 0",
            "F 401048 40104c 1"
        ]
    );
    assert_eq!(
        lines(bolt.clone().binary("libz.so"), &recording),
        ["B X:0 1000 1 0", "B 1004 1000 1 0"]
    );
    assert_eq!(
        lines(Export::new(ExportFormat::AutoFdo), &recording).join(" "),
        "1 1048-104c:1 4 1008:3 1040:1 1044:1 104c:1 2 1008->1040:2 104c->1000:1"
    );
    let remarks = bolt.write(&recording.query(), Vec::new()).unwrap();
    assert!(remarks.notes[0].cause().contains("/bin/app, the busiest of 2"));
    assert!(refusal(bolt.clone().binary("gone.so"), &recording).contains("not found"));
    assert!(refusal(bolt.binary("typo"), &recording).contains("no binary named `typo`"));
}

fn with_branch_stack(kinds: BranchSampleType) -> Opened {
    let mut setup = Setup::without_trace().sampling("cycles", 9, SampleType::BRANCH_STACK);
    setup.sampled[0].attr.branch_sample_type = kinds;
    let [mispredicted, predicted] = [1, 2];
    let stack = [3, PARSE + 8, MAIN + 8, predicted, MAIN + 4, PARSE, mispredicted, 0, 0, 0];
    let stack = BranchStack::parse(&mut Reader::new(words(stack), Endian::Little), kinds).unwrap();
    let mut story = story(setup);
    story.sample_with("cycles", SERVER, MAIN + 8, |sample| sample.branches = Some(stack));
    open(story.finish())
}

#[test]
fn a_branch_stack_gives_runs_only_if_it_has_every_branch() {
    let bolt = |kinds| lines(Export::new(ExportFormat::Bolt), &with_branch_stack(kinds));
    let all = ["B 401004 401040 1 1", "B 401048 401008 1 0", "F 401040 401048 1"];
    assert_eq!(bolt(BranchSampleType::ANY), all);
    assert_eq!(bolt(BranchSampleType::ANY_CALL | BranchSampleType::ANY_RETURN), all[..2]);
    assert_eq!(bolt(BranchSampleType::CALL_STACK), ["no_lbr cycles", "1 main 8 1"]);
}

#[test]
fn a_branch_stack_gives_miss_rates() {
    let recording = with_branch_stack(BranchSampleType::ANY);
    let rows = json_lines(&report(&recording.query(), View::Branch, Format::Jsonl));
    let rates = Vec::from_iter(rows.iter().map(|row| json!([row["symbol"], row["miss_rate"]])));
    assert_eq!(rates, [json!(["main", 1.0]), json!(["parse", 0.0])]);
}

#[test]
fn a_failed_export_leaves_the_old_file_and_no_other() {
    let (recording, folder) = (with_stacks(), tempfile::tempdir().unwrap());
    let path = folder.path().join("profile");
    fs::write(&path, "precious").unwrap();
    let outcome = Export::new(ExportFormat::Bolt).binary("typo").save(&recording.query(), &path);
    assert!(matches!(outcome, Err(ExportError::Unsuitable(_))));
    assert_eq!(fs::read_to_string(&path).unwrap(), "precious");
    Export::new(ExportFormat::Folded).save(&recording.query(), &path).unwrap();
    assert!(fs::read_to_string(&path).unwrap().starts_with("server;"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn exports_are_the_same_on_any_number_of_threads_and_report_a_failed_write() {
    use ExportFormat::*;
    let recording = open(Simulation { records: 20_000, ..Simulation::default() }.run().0);
    let optional = [
        (cfg!(feature = "flamegraph"), Flamegraph),
        (cfg!(feature = "perfetto"), Perfetto),
        (cfg!(feature = "pprof"), Pprof),
        (cfg!(all(feature = "parquet", target_endian = "little")), Parquet),
    ];
    let built = optional.into_iter().filter_map(|(is_built, format)| is_built.then_some(format));
    for format in built.chain([Folded, Bolt, AutoFdo]) {
        let on = |threads: usize| {
            exported(Export::new(format), &recording.query().threads(threads.try_into().unwrap()))
        };
        // Parquet has only the same rows, as its own tests check.
        assert!(format == Parquet || on(1) == on(5), "{format}");
        let outcome = Export::new(format).write(&recording.query(), &mut [0; 10][..]);
        assert!(
            matches!(&outcome, Err(ExportError::Write(cause)) if cause.kind() == std::io::ErrorKind::WriteZero),
            "{format}: {outcome:?}"
        );
    }
}

#[cfg(all(feature = "parquet", target_endian = "little"))]
pub(crate) mod table {
    use hwtrace::symbols::Binary;
    use parquet::file::reader::{FileReader, SerializedFileReader};
    use parquet::record::Field;
    use serde_json::Value;

    use super::*;

    fn value(field: &Field) -> Value {
        match field {
            Field::Null => Value::Null,
            Field::Bool(flag) => json!(flag),
            Field::Long(number) => json!(number),
            Field::ULong(number) => json!(number),
            Field::Str(text) => json!(text),
            Field::ListInternal(list) => list.elements().iter().map(value).collect(),
            other => panic!("{other:?}"),
        }
    }

    /// Requires each column to hold what `script` has under its name. Gives the rows.
    pub(crate) fn assert_matches_script(recording: &Opened) -> Vec<Value> {
        let bytes = exported(Export::new(ExportFormat::Parquet).name("monday"), &recording.query());
        let file = SerializedFileReader::new(::bytes::Bytes::from(bytes)).unwrap();
        let rows = Vec::from_iter(file.get_row_iter(None).unwrap().map(|row| {
            Value::from_iter(
                row.unwrap().get_column_iter().map(|(key, field)| (key.clone(), value(field))),
            )
        }));
        let script = json_lines(&script(&recording.query(), Format::Jsonl));
        assert_eq!(rows.len(), script.len());
        for (row, mut expected) in rows.iter().zip(script) {
            if expected["kind"] == "branch" {
                expected["stops"] = (expected["stops"] == true).into();
                expected.as_object_mut().unwrap().retain(|_, value| value != "0x0");
            }
            assert_eq!((&row["host"], &row["recording"]), (&json!("simulated"), &json!("monday")));
            let mut keys = Vec::from_iter(
                [row, &expected].into_iter().flat_map(|it| it.as_object().unwrap().keys()),
            );
            keys.retain(|key| {
                !["host", "recording", "link_address", "build_id", "stack"].contains(&key.as_str())
            });
            for key in keys {
                let address = expected[key].as_str().and_then(|text| text.strip_prefix("0x"));
                let address = address.map(|digits| json!(u64::from_str_radix(digits, 16).unwrap()));
                if let ("counts" | "fields", Some(json)) = (key.as_str(), row[key].as_str()) {
                    assert_eq!(serde_json::from_str::<Value>(json).unwrap(), expected[key]);
                    continue;
                }
                assert_eq!(&row[key], address.as_ref().unwrap_or(&expected[key]), "{key}");
            }
        }
        rows
    }

    #[test]
    fn columns_hold_what_script_prints() {
        assert_eq!(assert_matches_script(&open(one_of_each(Setup::default()).0)).len(), 6);
        assert_matches_script(&open(Simulation { records: 9000, ..Simulation::default() }.run().0));
        assert!(assert_matches_script(&open(Story::default().finish())).is_empty());
    }

    #[test]
    fn a_row_has_its_binarys_build_id_even_if_that_is_not_found() {
        let library = Program::new("/lib/libz.so", LIBRARY, &["pack"]);
        let ids = |is_found| {
            let mut story = story(Setup::default());
            story.spe(op::other(library.address("pack"))).spe(op::other(0x7010));
            let recorded = story.finish();
            let recorded = if is_found { recorded } else { recorded.without_file("/lib/libz.so") };
            Vec::from_iter(
                assert_matches_script(&open(recorded)).iter().map(|it| it["build_id"].clone()),
            )
        };
        let id = Binary::from_elf(library.elf().bytes().to_vec()).unwrap().build_id().unwrap();
        assert_eq!(ids(true), [json!(id.to_string()), Value::Null]);
        assert_eq!(ids(false), ids(true));
    }

    #[test]
    fn a_stack_is_a_list_of_functions_from_the_innermost_out() {
        assert_eq!(
            assert_matches_script(&with_stacks())[0]["stack"],
            json!(["peek", "parse", "main"])
        );
    }
}

//! Names that try to be more than text.

use hwtrace::abi::SampleType;
use hwtrace::spe::Events;
use hwtrace_report::{Format, Summary, View};
use hwtrace_testkit::{Program, Setup, Story, op};

use crate::support::*;

/// Each name, and how CSV shows it.
const NAMES: [(&[u8], &str); 13] = [
    (br#"a","b":"c"#, r#"a","b":"c"#),
    (b"a,b", "a,b"),
    (br"ends\", r"ends\"),
    (b"two\nlines\r.", r"two\nlines\r."),
    (b"\x1b[2J\x07\x7f", r"\u{1b}[2J\u{7}\u{7f}"),
    ("\u{9b}2J\u{202e}exe\u{2028}.".as_bytes(), r"\u{9b}2J\u{202e}exe\u{2028}."),
    (b"=1+1", "'=1+1"),
    (b"+1", "'+1"),
    (b"-1", "'-1"),
    (b"@SUM(1,\"2\")", "'@SUM(1,\"2\")"),
    (b"\t=1", r"\t=1"),
    (b"caf\xe9\xff", "caf\u{fffd}\u{fffd}"),
    ("服务器 🦀".as_bytes(), "服务器 🦀"),
];

/// A sample whose thread, event and binary have this name, and a branch to and a load from a
/// symbol of that name.
fn named(name: &[u8]) -> Opened {
    let text = String::from_utf8_lossy(name);
    let app = Program::new("/bin/app", 0x10_0000, &[&text]);
    let mut story = Story::new(Setup::default().sampling(&text, 1, SampleType::empty()));
    story.name(SERVER, name).map(SERVER, &app).map_range(SERVER, name, 0x1000..0x2000);
    story.at(100).switch_in(SERVER).sample(&text, SERVER, 0x1000);
    story.at(200).spe(op::branch(app.address(&text), app.address(&text)));
    story.spe(op::load(app.address(&text), app.address(&text)).with_events(Events::SNOOPED));
    open(story.finish())
}

fn outputs(recording: &Opened, format: Format) -> [String; 7] {
    let query = recording.query();
    let views = [View::Function, View::Thread, View::Instruction, View::Branch, View::Sharing];
    let [functions, threads, instructions, branches, lines] =
        views.map(|by| report(&query, by, format));
    [
        script(&query, format),
        functions,
        threads,
        info(recording, format),
        instructions,
        branches,
        lines,
    ]
}

/// Where the name is among the [`outputs`]: which of them, in which row, and under which key.
const PLACES: [(usize, usize, &str); 9] = [
    (0, 0, "comm"),
    (0, 0, "event"),
    (0, 0, "dso"),
    (0, 1, "symbol"),
    (0, 1, "target_symbol"),
    (2, 0, "comm"),
    (4, 0, "symbol"),
    (5, 0, "symbol"),
    (6, 0, "variable"),
];

#[test]
fn json_gives_back_each_name_exactly() {
    for (name, _) in NAMES {
        let rows = outputs(&named(name), Format::Jsonl).map(|text| json_lines(&text));
        for (output, row, key) in PLACES {
            assert_eq!(rows[output][row][key], *String::from_utf8_lossy(name), "{key}");
        }
    }
}

#[test]
fn csv_keeps_each_name_in_its_field_and_makes_no_formula() {
    for (name, shown) in NAMES {
        let rows = outputs(&named(name), Format::Csv).map(|text| csv_rows(&text));
        for (output, row, key) in PLACES {
            assert_eq!(rows[output][row][key], shown, "{key}");
        }
        for field in rows.iter().flatten().flat_map(|row| row.values()) {
            assert!(!field.trim_start().starts_with(['=', '+', '-', '@']), "{field}");
        }
    }
}

#[test]
fn text_shows_each_name_with_escapes() {
    for (name, shown) in NAMES {
        let script = script(&named(name).query(), Format::Text);
        // Three threads, an event, a binary, two functions and a target.
        assert_eq!(script.matches(shown.trim_start_matches('\'')).count(), 8, "{script}");
    }
}

#[test]
fn no_name_adds_a_line_or_reaches_the_terminal_as_a_control() {
    let is_control = |c: char| c != '\n' && c.is_control() || matches!(c, '\u{202e}' | '\u{2028}');
    let tame = named(b"tame");
    for (name, _) in NAMES {
        let recording = named(name);
        let summary = written(|out| Summary::new().write(&recording.query(), out));
        assert!(!summary.contains(is_control), "{summary:?}");
        for format in FORMATS {
            for (text, tame) in outputs(&recording, format).iter().zip(outputs(&tame, format)) {
                assert_eq!(text.lines().count(), tame.lines().count(), "{text}");
                assert!(!text.contains(is_control), "{text:?}");
            }
        }
    }
}

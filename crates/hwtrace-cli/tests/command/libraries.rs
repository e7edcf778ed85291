//! Libraries give causes, and only the command words them with its flags.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use hwtrace_testkit::{demo, pt};

use crate::support::*;

const COMMANDS: [&str; 8] =
    ["info", "dump", "script", "report", "annotate", "export", "archive", "diff"];
/// A command line of one of these has that program's flags, however they are spelt.
const OTHER_PROGRAMS: [&str; 4] = ["perf ", "llvm-bolt ", "ulimit ", "mount "];

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c))
}

/// What the string literals of some Rust source hold, up to its unit tests.
fn literals(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code = String::from_iter(code.lines().filter(|line| !line.trim_start().starts_with("//")));
    let code = code.replace(r"\\", "").replace(r#"\""#, "").replace(r#"'"'"#, "");
    code.split('"').skip(1).step_by(2).map(str::to_owned).collect()
}

fn names_the_command(literal: &str, flags: &BTreeSet<String>) -> bool {
    let is_foreign = |span: &str| OTHER_PROGRAMS.iter().any(|program| span.starts_with(program));
    literal.split('`').filter(|span| !is_foreign(span)).any(|span| {
        words(span).any(|word| flags.contains(word))
            || COMMANDS.iter().any(|command| span.contains(&format!("hwtrace {command}")))
    })
}

fn search(directory: &Path, flags: &BTreeSet<String>, found: &mut Vec<String>) {
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            search(&path, flags, found);
        } else if path.extension() == Some("rs".as_ref()) && !path.ends_with("tests.rs") {
            let mut literals = literals(&fs::read_to_string(&path).unwrap());
            literals.retain(|literal| names_the_command(literal, flags));
            found.extend(literals.iter().map(|it| format!("{}: {it}", path.display())));
        }
    }
}

#[test]
fn no_library_names_a_flag_of_the_command() {
    let (disk, mut flags) = (demo().write(), BTreeSet::new());
    for command in COMMANDS.into_iter().chain(cfg!(target_os = "linux").then_some("record")) {
        let help = run(&disk, &format!("{command} --help")).quiet();
        let is_flag = |word: &&str| word.starts_with('-') && word.ends_with(char::is_alphabetic);
        flags.extend(words(&help).filter(is_flag).map(str::to_owned));
    }
    let planted = literals(r#"f('"', "try `--symfs`", -j, "as `perf record -j` does")"#);
    let verdicts = Vec::from_iter(planted.iter().map(|it| names_the_command(it, &flags)));
    assert_eq!(verdicts, [true, false]);

    let mut found = Vec::new();
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).unwrap() {
        let path = entry.unwrap().path();
        if !path.ends_with("hwtrace-cli") && !path.ends_with("hwtrace-testkit") {
            search(&path.join("src"), &flags, &mut found);
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn the_command_adds_its_flags_to_notes_and_errors() {
    let (spe, flow) = (demo().write(), pt::demo().write());
    for (disk, words, remedy) in [
        (&spe, "report --by tree", "no call stacks: record it with `--call-graph fp`"),
        (&spe, "report --by edge", "no control flow: record it with `-e intel_pt//u`"),
        (&spe, "report --by sharing --weight latency", "leave out `--weight`"),
        (&spe, "export --to opencsd -o out", "as `record -e cs_etm//` makes"),
        (&spe, "export --to bolt -o out", "with `--symfs`"),
        (&flow, "report --by caller --symfs symfs", "name it with `--symbol`"),
        (&flow, "report --by source", "`-e arm_spe//`"),
        (&flow, "export --to flamegraph -o out", "no rows to draw; the trace cannot be followed"),
        (&flow, "export --to flamegraph -o out", "with `--symfs`"),
    ] {
        let said = run(disk, words).err;
        assert!(said.contains(remedy), "{words}: {said}");
    }
}

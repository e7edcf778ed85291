//! `export`, the summary's commands, and completions.

use std::fs;

use crate::support::*;

#[test]
fn the_installed_command_has_every_format() {
    let disk = hwtrace_testkit::pt::demo().write();
    for (format, start) in
        [("parquet", "PAR1"), ("flamegraph", "<?xml"), ("perfetto", "\n"), ("folded", "even;main")]
    {
        let outcome = run(&disk, &format!("export --symfs symfs --to {format} -o out"));
        if format == "parquet" && cfg!(target_endian = "big") {
            outcome.assert_fails_with(&["big-endian"]);
            continue;
        }
        assert_eq!(outcome.quiet(), "");
        assert!(
            fs::read(disk.directory().join("out")).unwrap().starts_with(start.as_bytes()),
            "{format}"
        );
    }
}

#[test]
fn a_minimum_duration_needs_its_unit_and_makes_a_timeline_smaller() {
    let disk = hwtrace_testkit::pt::demo().write();
    let size = |least| {
        let words = format!("export --symfs symfs --to perfetto -o - --min-duration {least}");
        command(&disk, &words).output().unwrap().stdout.len()
    };
    assert!(
        size("0") > size("0.5us")
            && size("500ns") == size("0.0005ms")
            && size("500ns") > size("1s")
    );
    assert_eq!(run(&disk, "export --to perfetto -o out --min-duration 5").code, Some(2));
}

#[test]
fn dso_chooses_the_one_binary_of_a_profile() {
    let disk = hwtrace_testkit::pt::demo().write();
    let bolt = |options| run(&disk, &format!("export --symfs symfs --to bolt -o - {options}"));
    assert_ne!(bolt("--dso even").quiet(), bolt("--dso /bin/odd").quiet());
    assert!(bolt("").err.contains("the busiest of 2 binaries"));
    assert_eq!(bolt("--dso even,odd").code, Some(2));
}

#[test]
fn only_an_optimisers_profile_takes_several_recordings() {
    let recorded = hwtrace_testkit::pt::demo();
    let disk = recorded.write();
    put(&disk, "again", recorded.bytes());
    let total = |files| {
        let text = run(&disk, &format!("export {files} --symfs symfs --to bolt --dso odd -o -"));
        let count = |line: &str| line.split(' ').nth(3).unwrap().parse::<u64>().unwrap();
        text.quiet().lines().map(count).sum::<u64>()
    };
    assert!(total("again") > 0 && total("perf.data again") == 2 * total("again"));
    run(&disk, "export perf.data again --to bolt -o again").assert_fails_with(&["itself"]);
    run(&disk, "export perf.data absent --to bolt -o out").assert_fails_with(&["absent"]);
    assert_eq!(run(&disk, "export perf.data again --to folded -o out").code, Some(2));
}

#[test]
fn an_export_never_replaces_the_recording() {
    let recorded = hwtrace_testkit::demo();
    let disk = recorded.write();
    run(&disk, "export --to folded -o ./perf.data").assert_fails_with(&["the recording itself"]);
    assert!(fs::read(&disk).unwrap() == recorded.bytes());
    put(&disk, "data", recorded.bytes());
    run(&disk, "export . --to folded -o data").assert_fails_with(&["the recording itself"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_link_to_standard_output_appends_where_that_does() {
    let disk = hwtrace_testkit::demo().write();
    let all = disk.directory().join("all");
    put(&disk, "all", "earlier 1\n");
    std::os::unix::fs::symlink("/proc/self/fd/1", disk.directory().join("stdout")).unwrap();
    let mut export = command(&disk, "export --symfs symfs --to folded -o stdout");
    export.stdout(fs::File::options().append(true).open(&all).unwrap());
    Outcome::from(export.output().unwrap()).quiet();
    let folded = run(&disk, "export --symfs symfs --to folded -o -").quiet();
    assert_eq!(fs::read_to_string(all).unwrap(), format!("earlier 1\n{folded}"));
}

#[test]
fn each_command_that_the_summary_suggests_runs_on_the_same_rows() {
    let disk = hwtrace_testkit::demo().write();
    let screen = run(&disk, "report -j 2 --symfs symfs --cpu 1").quiet();
    let commands =
        Vec::from_iter(screen.lines().filter_map(|it| it.trim().strip_prefix("$ hwtrace ")));
    assert_eq!(commands.len(), 6);
    for words in commands {
        assert!(words.ends_with(" --symfs symfs --cpu 1") && !words.contains("-j"), "{words}");
        assert!(run(&disk, words).quiet().lines().count() > 1);
    }
}

#[test]
fn completions_know_the_views_and_formats() {
    let disk = hwtrace_testkit::demo().write();
    for shell in ["bash", "zsh", "fish"] {
        let script = run(&disk, &format!("completions {shell}")).quiet();
        assert!(script.contains("sharing") && script.contains("flamegraph"), "{shell}");
    }
}

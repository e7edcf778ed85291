//! No writer passes off what it made from a changed file as a result.

use std::fs;

use hwtrace::{Finder, Recording};
use hwtrace_report::{Export, ExportFormat, Format, Report, Script, Summary, View};
use hwtrace_testkit::demo;

#[test]
fn every_writer_fails_and_writes_nothing_once_a_file_is_overwritten() {
    for name in ["perf.data", "symfs/bin/server"] {
        let disk = demo().write();
        let finder = Finder::new().symfs(disk.symfs());
        let recording = Recording::open(&disk).unwrap().with_finder(finder);
        let (query, script) = (recording.query(), Script::new(Format::Csv));
        script.write(&query, Vec::new()).unwrap();
        fs::write(disk.directory().join(name), "").unwrap();

        let mut out = Vec::new();
        let failures = [
            script.write(&query, &mut out),
            Report::new(View::Function).write(&query, Format::Text, &mut out),
            Summary::new().write(&query, &mut out),
            hwtrace_report::info(&recording, Format::Text, &mut out),
            hwtrace_report::dump(&recording, |_, _| true, Format::Text, &mut out),
        ];
        let export = Export::new(ExportFormat::Folded).write(&query, &mut out).unwrap_err();
        let causes = failures.into_iter().map(|outcome| outcome.unwrap_err().to_string());
        for cause in causes.chain([export.to_string()]) {
            assert!(
                cause.ends_with(&format!("{name}: it was shortened while being read")),
                "{cause}"
            );
        }
        assert_eq!(out, b"");
    }
}

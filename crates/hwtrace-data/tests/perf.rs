//! perf reads the writer's files.

mod common;

use std::io::Write;
use std::process::Command;

use common::written::recording;
use hwtrace_abi::Endian;
use hwtrace_data::Form;
use hwtrace_testkit::live::{Need, skip};

/// What perf prints, with each run of white space as one space.
#[track_caller]
fn perf(arguments: &str, form: Form, endian: Endian) -> String {
    let (bytes, mut command) = (recording(form, endian), Command::new("perf"));
    let mut file = tempfile::NamedTempFile::new().unwrap();
    command.args(arguments.split(' ')).arg("-i").env("PERF_CONFIG", "/dev/null");
    if form == Form::Pipe {
        // perf 6.1 misreads the trace in this form unless it comes through a real pipe.
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(&bytes).unwrap();
        command.arg("-").stdin(reader);
    } else {
        file.write_all(&bytes).unwrap();
        command.arg(file.path());
    }
    let output = command.output().unwrap();
    let has_failed = String::from_utf8_lossy(&output.stderr).contains("failed");
    assert!(
        output.status.success() && !has_failed,
        "perf {arguments} on {form:?}, {endian:?}: {output:?}"
    );
    String::from_utf8_lossy(&output.stdout).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// perf misreads a pipe in the other byte order. Under an emulator, its own is not this program's.
fn perfs_byte_order() -> Endian {
    const ELF_DATA: usize = 5;
    if std::fs::read("/bin/sh").unwrap()[ELF_DATA] == 2 { Endian::Big } else { Endian::Little }
}

#[test]
fn perf_reads_what_the_writer_writes() {
    // Some distributions install a wrapper that only says which package is missing.
    if !Command::new("perf").arg("version").output().is_ok_and(|output| output.status.success()) {
        return skip(Need::Perf, "perf is not installed");
    }
    for (form, endian) in
        [(Form::File, Endian::Little), (Form::File, Endian::Big), (Form::Pipe, perfs_byte_order())]
    {
        let expect = |arguments, parts: &[&str]| {
            let output = perf(arguments, form, endian);
            for part in parts {
                assert!(output.contains(part), "no {part:?} for {form:?}, {endian:?}: {output}");
            }
        };
        expect(
            "script --itrace=i1i -F comm,tid,cpu,time,event,ip,dso",
            &[
                "demo 7 [001] 0.002000: cpu-clock: 402000 (/opt/demo)",
                "demo 7 [001] 0.003000: instructions: 401000 (/opt/demo)",
            ],
        );
        expect(
            "report --header-only",
            &[
                "hostname : testhost",
                "nrcpus online : 2",
                "cmdline : hwtrace record",
                "arm_spe_0 = 8",
            ],
        );
        expect("report --stdio --itrace=i1i --sort=comm,dso", &["100.00% demo demo"]);
        expect("buildid-list", &[&format!("{} /opt/demo", "ab".repeat(20))]);
    }
}

//! Files that their recorder, or another program, goes on writing while they are open.

#![cfg(unix)]

#[macro_use]
mod common;

use std::fs;

use common::*;
use hwtrace_abi::Endian;
use hwtrace_data::{Change, ErrorKind, PerfData, Writer};

const E: Endian = Endian::Little;

#[test]
fn a_recorder_may_finish_its_file() {
    let named = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::file_with_early_metadata(named.as_file(), written::header(E)).unwrap();
    written::fill(&mut writer);
    let data = PerfData::open(&named).unwrap();
    let before = data.entries().count();
    writer.finish().unwrap();
    data.check().unwrap();
    assert_eq!(data.entries().count(), before);
}

#[test]
fn a_directory_names_the_file_that_changed_and_knows_its_own() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    fs::write(path("data"), file(E, &samples(E, 0..1), &[])).unwrap();
    fs::write(path("data.3"), samples(E, 1..9000)).unwrap();
    let data = PerfData::open(&directory).unwrap();
    let names = ["data", "data.3", "data.4", "kcore_dir/kcore", "out"];
    assert_eq!(names.map(|name| data.is_stored_at(path(name))), [true, true, true, true, false]);

    fs::write(path("data.3"), "").unwrap();
    assert!(data.entries().count() < 9000);
    let error = data.check().unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Changed(Change::Shortened)), "{error}");
    assert_eq!(error.path(), Some(&*path("data.3")));
}

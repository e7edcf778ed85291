//! What holds of any recording that opens, however damaged. The fuzz target `perf_data` shares it.

use std::num::NonZeroUsize;

use hwtrace::{Query, Recording, Row};
use hwtrace_report::{Export, ExportError, ExportFormat, Format, Report, Script, Summary, View};
use serde_json::Value;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Output {
    Folds,
    Info,
    Dump,
    Summary,
    Script(Format),
    Report(View),
    Export(ExportFormat),
}

impl Output {
    pub(crate) fn all() -> Vec<Self> {
        let mut all = vec![Self::Folds, Self::Info, Self::Dump, Self::Summary];
        all.extend(Format::NAMES.iter().map(|name| Self::Script(name.parse().unwrap())));
        all.extend(View::NAMES.iter().map(|name| Self::Report(name.parse().unwrap())));
        all.extend(ExportFormat::NAMES.iter().map(|name| Self::Export(name.parse().unwrap())));
        all
    }
}

/// Makes these outputs of a recording of `size` bytes, and holds them against its rows.
pub(crate) fn check(recording: &Recording<'_>, size: usize, outputs: &[Output]) {
    // One byte of control flow can stand for many branches.
    let has_flow = recording.has_flow();
    let rows: Vec<Row> =
        recording.rows().take(if has_flow { usize::MAX } else { size + 1 }).collect();
    assert!(has_flow || rows.len() <= size, "there are more rows than bytes");
    let query = recording.query().threads(NonZeroUsize::MIN);
    for &output in outputs {
        match output {
            Output::Folds => folds(&query, &rows),
            Output::Info => {
                text(|out| hwtrace_report::info(recording, Format::Text, out));
                let info = json(|out| hwtrace_report::info(recording, Format::Jsonl, out));
                assert_eq!(info[0]["kind"], "recording");
            }
            Output::Dump => {
                let dump =
                    text(|out| hwtrace_report::dump(recording, |_, _| true, Format::Text, out));
                assert!(dump.is_ascii());
            }
            Output::Summary => drop(text(|out| Summary::new().width(80).write(&query, out))),
            Output::Script(format) => script(&query, format, &rows),
            Output::Report(view) => report(&query, view, &rows),
            Output::Export(format) => export(&query, format),
        }
    }
    assert!(recording.warnings().iter().all(|warning| !warning.to_string().is_empty()));
}

/// A fold must meet the same rows, however finely the trace is shared out.
fn folds(query: &Query<'_>, rows: &[Row]) {
    let key = |row: &Row| (row.time(), row.cpu(), row.tid(), row.ip().map(|ip| ip.value()));
    let mut expected = Vec::from_iter(rows.iter().map(key));
    let mut folded = query.clone().piece_rows(1).fold(
        Vec::new,
        |keys, row| keys.push(key(row)),
        |one, other| [one, other].concat(),
    );
    expected.sort_unstable();
    folded.sort_unstable();
    assert_eq!(folded, expected);

    let edges = query.fold_edges(
        || 0,
        |sum, edge| *sum += edge.kind().map_or(0, |_| edge.count()),
        |_, _| {},
        |one, other| one + other,
    );
    assert_eq!(edges, rows.iter().filter_map(Row::as_branch).count() as u64);
}

fn script(query: &Query<'_>, format: Format, rows: &[Row]) {
    let write =
        |out: &mut Vec<u8>| Script::new(format).lines(format != Format::Text).write(query, out);
    let lines = match format {
        Format::Jsonl => json(write).len(),
        Format::Csv => text(write).lines().count() - 1,
        _ => text(write).lines().filter(|line| !line.is_empty() && !line.starts_with('\t')).count(),
    };
    assert_eq!(lines, rows.len());
}

fn report(query: &Query<'_>, view: View, rows: &[Row]) {
    text(|out| Report::new(view).top(5).width(60).write(query, Format::Text, out));
    let table = json(|out| Report::new(view).write(query, Format::Jsonl, out));
    if matches!(view, View::Function | View::Thread) && !query.recording().has_flow() {
        let samples: u64 = table.iter().map(|row| row["samples"].as_u64().unwrap()).sum();
        let counted = rows.iter().filter(|row| row.as_gap().is_none());
        let events = counted.map(|row| row.as_sample().map_or(1, |it| query.per_event(it).count()));
        assert_eq!(samples, events.sum::<usize>() as u64);
    }
}

fn export(query: &Query<'_>, format: ExportFormat) {
    let mut bytes = Vec::new();
    let outcome = match format {
        ExportFormat::OpenCsd => Export::new(format).save(query, tempfile::tempdir().unwrap()),
        _ => Export::new(format).write(query, &mut bytes),
    };
    match outcome {
        Ok(_) | Err(ExportError::NotBuilt(_)) => {}
        Err(error @ ExportError::Unsuitable(_)) => assert_eq!(error.to_string().lines().count(), 1),
        Err(error) => panic!("{format}: {error}"),
    }
    if format == ExportFormat::Folded {
        for line in String::from_utf8(bytes).unwrap().lines() {
            assert!(line.rsplit_once(' ').unwrap().1.parse::<u128>().is_ok(), "{line}");
        }
    }
}

/// Output that is UTF-8, and safe for a terminal.
fn text<T>(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<T>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    let text = String::from_utf8(bytes).unwrap();
    assert!(!text.contains(|c: char| c.is_control() && c != '\n' && c != '\t'), "{text:?}");
    text
}

fn json<T>(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<T>) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
    text(write).lines().map(parse).collect()
}

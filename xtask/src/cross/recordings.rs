//! Has the host's perf read the recordings that were made in a guest.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::folders::entries;
use super::report::Findings;

/// Checks that perf finds `NAME.count` rows in each `NAME.data`. Returns the number of pairs.
pub(super) fn check(shell: &Shell, folder: &Path, findings: &mut Findings) -> Result<usize> {
    let mut counts = entries(folder, "")?;
    counts.retain(|file| file.extension().is_some_and(|extension| extension == "count"));
    for count in &counts {
        let (recording, count) = (count.with_extension("data"), shell.read_file(count)?);
        let (name, count) = (recording.file_name().unwrap_or_default().display(), count.trim());
        let outcome = compare(shell, &recording, count);
        findings.check(format!("perf reads {count} rows from {name}"), outcome);
    }
    Ok(counts.len())
}

fn compare(shell: &Shell, recording: &Path, count: &str) -> Result<()> {
    let expected: usize = count.parse().context("the count is not a decimal number")?;
    let output = cmd!(shell, "perf script -i {recording} --itrace=i1i -F ip --hide-call-graph")
        // The guest's programs are on no server.
        .env("DEBUGINFOD_URLS", "")
        .ignore_status()
        .output()?;
    let complaints = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "perf ended with {}: {}", output.status, complaints.trim());
    let rows = String::from_utf8_lossy(&output.stdout).lines().count();
    ensure!(rows == expected, "it read {rows}");
    Ok(())
}

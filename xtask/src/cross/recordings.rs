//! Has the host's perf read the recordings that were made in a guest.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use super::folders::entries;
use super::report::Findings;

type Check = fn(&Shell, &Path, &str) -> Result<()>;

/// Checks each `NAME.data` against `NAME.count` and `NAME.dump`. Returns the number of checks.
pub(super) fn check(shell: &Shell, folder: &Path, findings: &mut Findings) -> Result<usize> {
    let mut checked = 0;
    for file in entries(folder, "")? {
        let expected = || shell.read_file(&file);
        let (what, check): (_, Check) = match file.extension().and_then(|it| it.to_str()) {
            Some("count") => (format!("{} rows", expected()?.trim()), has_rows),
            Some("dump") => ("the metadata".to_owned(), has_phrases),
            _ => continue,
        };
        let recording = file.with_extension("data");
        let name = recording.file_name().unwrap_or_default().display();
        let outcome = check(shell, &recording, expected()?.trim());
        findings.check(format!("perf reads {what} from {name}"), outcome);
        checked += 1;
    }
    Ok(checked)
}

fn has_rows(shell: &Shell, recording: &Path, count: &str) -> Result<()> {
    let expected: usize = count.parse().context("the count is not a decimal number")?;
    let ips = read(cmd!(shell, "perf script -i {recording} --itrace=i1i -F ip --hide-call-graph"))?;
    // For SPE with no times, perf starts with a row of zeros that is in no record.
    let rows = ips.lines().skip_while(|ip| ip.trim() == "0").count();
    ensure!(rows == expected, "it read {rows}");
    Ok(())
}

/// Each line of `phrases` must be in perf's dump, however the words are spaced.
fn has_phrases(shell: &Shell, recording: &Path, phrases: &str) -> Result<()> {
    let words = |text: &str| format!(" {} ", text.split_whitespace().collect::<Vec<_>>().join(" "));
    let dump = words(&read(cmd!(shell, "perf report -D -i {recording}"))?);
    ensure!(!phrases.is_empty(), "nothing is expected of it");
    phrases.lines().try_for_each(|phrase| {
        ensure!(dump.contains(&words(phrase)), "its dump lacks `{phrase}`");
        Ok(())
    })
}

fn read(perf: Cmd<'_>) -> Result<String> {
    // The guest's programs are on no server.
    let output = perf.env("DEBUGINFOD_URLS", "").ignore_status().output()?;
    let complaints = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "perf ended with {}: {}", output.status, complaints.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

//! What ran where, and how it went.

use std::fmt::{self, Display};
use std::time::{Duration, Instant};

use anyhow::Result;

#[derive(Default)]
pub(super) struct Report {
    parts: Vec<Findings>,
}

/// The findings of one part of a run.
pub(super) struct Findings {
    title: String,
    lines: Vec<(Verdict, String)>,
    time: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Passed,
    Failed,
    Note,
}

impl Report {
    /// Runs and times a part. An error ends that part, and counts as a failure.
    pub(super) fn part<T>(
        &mut self,
        title: impl Into<String>,
        work: impl FnOnce(&mut Findings) -> Result<T>,
    ) -> Option<T> {
        let mut part = Findings { title: title.into(), lines: Vec::new(), time: Duration::ZERO };
        println!("\n== {}", part.title);
        let start = Instant::now();
        let value = work(&mut part).map_err(|error| part.fail(format!("{error:#}"))).ok();
        part.time = start.elapsed();
        self.parts.push(part);
        value
    }

    pub(super) fn passed(&self) -> bool {
        let mut lines = self.parts.iter().flat_map(|part| &part.lines);
        lines.all(|(verdict, _)| *verdict != Verdict::Failed)
    }
}

impl Findings {
    pub(super) fn check(&mut self, what: impl Display, outcome: Result<()>) {
        match outcome {
            Ok(()) => self.lines.push((Verdict::Passed, what.to_string())),
            Err(error) => self.fail(format!("{what}: {error:#}")),
        }
    }

    pub(super) fn fail(&mut self, why: impl Display) {
        self.lines.push((Verdict::Failed, why.to_string()));
    }

    pub(super) fn note(&mut self, note: impl Display) {
        self.lines.push((Verdict::Note, note.to_string()));
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in &self.parts {
            writeln!(f, "{} ({} s)", part.title, part.time.as_secs())?;
            for (verdict, line) in &part.lines {
                let verdict = match verdict {
                    Verdict::Passed => "ok",
                    Verdict::Failed => "FAILED",
                    Verdict::Note => "",
                };
                writeln!(f, "  {verdict:6}  {line}")?;
            }
        }
        Ok(())
    }
}

/// How many tests ran, according to the test harness's summaries in `output`.
pub(super) fn tests_run(output: &str) -> u32 {
    let summaries = output.lines().filter_map(|line| line.strip_prefix("test result: "));
    summaries
        .flat_map(|summary| summary.split(['.', ';']))
        .filter_map(|field| field.strip_suffix(" passed").or(field.strip_suffix(" failed")))
        .filter_map(|count| count.trim().parse::<u32>().ok())
        .sum()
}

#[cfg(test)]
mod tests {
    use anyhow::{anyhow, bail};

    use super::*;

    #[test]
    fn a_failed_check_or_an_error_fails_the_run() {
        let passes = |work: fn(&mut Findings) -> Result<()>| {
            let mut report = Report::default();
            report.part("part", work);
            report.passed()
        };
        assert!(passes(|_| Ok(())));
        assert!(!passes(|_| bail!("no")));
        assert!(!passes(|part| {
            part.check("check", Err(anyhow!("no")));
            Ok(())
        }));
    }

    #[test]
    fn ignored_and_filtered_tests_did_not_run() {
        let output = "test result: ok. 3 passed; 0 failed; 9 ignored; 0 measured; 9 filtered out\n\
                      9 passed\n\
                      test result: FAILED. 1 passed; 2 failed; 0 ignored; finished in 0.10s\n";
        assert_eq!(tests_run(output), 6);
    }
}

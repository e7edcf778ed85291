//! Times two ways to do one job, in turn.

use std::ffi::OsString;
use std::hint::black_box;
use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

const SLOW: Duration = Duration::from_secs(20);
/// The peer of a race between two threads and one.
const ONE_THREAD: &str = "`-j 1`";
/// The peer that is another build of the command.
pub(crate) const BASELINE: &str = "the baseline";

pub(crate) type Job<'a, T> = Box<dyn Fn() -> Result<T> + 'a>;

/// Which sides of a race run the command, so that another build of it can take their place.
pub(crate) enum Kind {
    /// Our side calls a library that is built into this program.
    Library,
    /// Our side runs the command.
    Command,
    /// So does the peer, to do this work.
    Commands(String),
}

pub(crate) struct Race<'a> {
    pub(crate) kind: Kind,
    pub(crate) work: String,
    pub(crate) peer: &'static str,
    /// Ours, and then the peer's.
    pub(crate) timed: [Job<'a, ()>; 2],
    /// What each side counts, apart from the timed runs.
    pub(crate) totals: Option<(&'static str, [Job<'a, u64>; 2])>,
}

impl<'a> Race<'a> {
    /// Two threads beside one. `job` runs the work with the words that say how many.
    pub(crate) fn of_threads(work: &str, place: &str, job: impl Fn(&str) -> Job<'a, ()>) -> Self {
        let timed = ["-j 2", "-j 1"].map(job);
        let [work, alone] = [2, 1].map(|threads| format!("`{work} -j {threads}`{place}"));
        Self { kind: Kind::Commands(alone), work, peer: ONE_THREAD, timed, totals: None }
    }

    /// Each side that runs the command, beside that side of the same race of another build.
    pub(crate) fn beside(self, baseline: Self) -> Vec<Self> {
        let works = match self.kind {
            Kind::Library => return vec![self],
            Kind::Command => vec![self.work],
            Kind::Commands(peers_work) => vec![self.work, peers_work],
        };
        let jobs = self.timed.into_iter().zip(baseline.timed);
        let race = |(work, jobs): (_, (_, _))| Self {
            kind: Kind::Command,
            work,
            peer: BASELINE,
            timed: jobs.into(),
            totals: None,
        };
        works.into_iter().zip(jobs).map(race).collect()
    }

    /// Its cells of the table, and whether the totals agree. A peer that fails is only reported.
    pub(crate) fn run(&self, runs: u32) -> Result<(String, bool)> {
        let (mut times, Self { work, peer, .. }) = ([Vec::new(), Vec::new()], self);
        for _ in 0..runs {
            times[0].push(time(&self.timed[0])?);
            if times[1].first().is_none_or(|&first| first < SLOW) {
                match time(&self.timed[1]) {
                    Ok(time) => times[1].push(time),
                    Err(why) => {
                        return Ok((format!("{work} | {peer} | | failed: {why} | | |"), true));
                    }
                }
            }
        }
        let [ours, theirs] = times.map(|mut times| {
            times.sort_unstable();
            times[times.len() / 2].as_secs_f64()
        });
        let (totals, agrees) = match &self.totals {
            None => (String::new(), true),
            Some((unit, [ours, theirs])) => match (ours()?, theirs()?) {
                (ours, theirs) if ours == theirs => (format!("{ours} {unit}"), true),
                (ours, theirs) => (format!("**{ours} {unit}, not {theirs}**"), false),
            },
        };
        let ratio = theirs / ours;
        // By Amdahl's law, two threads take (1 + serial) / 2 of the time of one.
        let serial = (*peer == ONE_THREAD).then(|| format!("{:.0}%", 100.0 * (2.0 / ratio - 1.0)));
        let (times, serial) =
            ([ours, theirs].map(duration).join(" | "), serial.unwrap_or_default());
        Ok((format!("{work} | {peer} | {times} | {ratio:.2} | {serial} | {totals}"), agrees))
    }
}

pub(crate) fn duration(seconds: f64) -> String {
    if seconds < 0.1 { format!("{:.2} ms", seconds * 1e3) } else { format!("{seconds:.3} s") }
}

fn time(job: &Job<'_, ()>) -> Result<Duration> {
    let start = Instant::now();
    job().map(|()| start.elapsed())
}

/// A program and its arguments.
#[derive(Clone)]
pub(crate) struct Line(Vec<OsString>);

impl Line {
    pub(crate) fn new(program: impl Into<OsString>) -> Self {
        Self(vec![program.into()])
    }

    pub(crate) fn words(&self, words: &str) -> Self {
        self.with(words.split(' '))
    }

    pub(crate) fn with(&self, more: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self(self.0.iter().cloned().chain(more.into_iter().map(Into::into)).collect())
    }

    /// As a wrapper of another command.
    pub(crate) fn running(&self, other: &Self) -> Self {
        self.with(&other.0)
    }

    /// Runs it with its output thrown away.
    pub(crate) fn job<'a>(self) -> Job<'a, ()> {
        Box::new(move || self.check(self.command().stdout(Stdio::null()).status()?))
    }

    /// Runs it with its output into a pipe, and counts the bytes.
    pub(crate) fn piped<'a>(self) -> Job<'a, u64> {
        Box::new(move || {
            let mut child = self.command().stdout(Stdio::piped()).spawn()?;
            let pipe = child.stdout.take().map(|it| BufReader::with_capacity(1 << 20, it));
            let bytes = pipe.map_or(Ok(0), |mut pipe| io::copy(&mut pipe, &mut io::sink()));
            self.check(child.wait()?).and(Ok(bytes?))
        })
    }

    /// Runs it, and adds up what `value` makes of each line of its output.
    pub(crate) fn sum<'a>(self, value: fn(&[u8]) -> Option<u64>) -> Job<'a, u64> {
        Box::new(move || {
            let mut child = self.command().stdout(Stdio::piped()).spawn()?;
            let lines =
                child.stdout.take().into_iter().flat_map(|it| BufReader::new(it).split(b'\n'));
            let sum: io::Result<u64> = lines.map(|line| Ok(value(&line?).unwrap_or(0))).sum();
            self.check(child.wait()?).and(Ok(sum?))
        })
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]).stdin(Stdio::null()).stderr(Stdio::null());
        command
    }

    fn check(&self, status: std::process::ExitStatus) -> Result<()> {
        ensure!(status.success(), "{} ended with {status}", self.0.join(" ".as_ref()).display());
        Ok(())
    }
}

pub(crate) fn untotalled<'a>(job: impl Fn() -> Result<u64> + 'a) -> Job<'a, ()> {
    Box::new(move || job().map(|total| _ = black_box(total)))
}

pub(crate) fn field(line: &[u8], key: &str) -> Option<u64> {
    serde_json::from_slice::<Value>(line).ok()?[key].as_u64()
}

pub(crate) fn number(line: &[u8]) -> Option<u64> {
    str::from_utf8(line).ok()?.parse().ok()
}

//! Streams: their speed beside a file's, how soon a row comes, and their memory.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use hwtrace::data::Form;
use hwtrace::{Finder, Live, Recording};
use hwtrace_testkit::{heap, short_jobs, streamed};

use crate::Options;
use crate::inputs::{Input, TYPED};
use crate::race::{Kind, Line, Race, field};

#[global_allocator]
static ALLOCATOR: heap::Measuring = heap::Measuring;

/// A recording's time is cut into so many rounds, and so many intervals.
const ROUNDS: u64 = 64;
const INTERVALS: u64 = 4;
const BUSY: &str = "trap 'exit 0' ALRM; (sleep 5; kill -ALRM $$) & while :; do :; done";

/// A trace that `cat` sends down a pipe, beside the same bytes as a file.
pub(crate) fn races<'a>(
    input: &Input,
    recording: &Recording<'_>,
    options: &Options,
) -> Result<Vec<Race<'a>>> {
    let is_trace = recording.data().form() == Form::File && recording.trace_kind().is_some();
    let (Some((first, last)), true) = (recording.time_span(), is_trace && input.name != TYPED)
    else {
        return Ok(Vec::new());
    };
    let (span, file) = (last.0 - first.0, options.inputs.join("streamed.data"));
    fs::create_dir_all(&options.inputs)?;
    fs::write(&file, streamed(&fs::read(&input.file)?, span / ROUNDS + 1))?;
    let cat = Line::new("sh").with(["-c", r#"cat "$0" | "$@""#]).with([&file, &options.hwtrace]);
    let piped = |words: &str| input.read_from("-".as_ref()).add_to(cat.words(words));
    let whole =
        |words: &str| input.read_from(&file).add_to(Line::new(&options.hwtrace).words(words));

    let (script, report) = ("script -j 1", "report --by function -j 1");
    let intervals = format!("{report} --interval {}ns", span / INTERVALS + 1);
    Ok(vec![
        Race {
            kind: Kind::Command,
            work: "`script -j 1`, streamed".into(),
            peer: "the file",
            timed: [piped(script).job(), whole(script).job()],
            totals: Some(("bytes", [piped(script).piped(), whole(script).piped()])),
        },
        Race {
            kind: Kind::Command,
            work: "`report --interval -j 1`, streamed".into(),
            peer: "the file",
            timed: [piped(&intervals).job(), whole(report).job()],
            totals: None,
        },
    ])
}

/// How long after its event each sample's row comes out of `record -o - | script -`.
pub(crate) fn delay(options: &Options) -> Result<String> {
    let mut recorder = Command::new(&options.hwtrace)
        .args("record -N -e cpu-clock:u -k realtime -o - -- sh -c".split(' ').chain([BUSY]))
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut script = Command::new(&options.hwtrace)
        .args(["script", "-", "--format", "jsonl"])
        .stdin(recorder.stdout.take().context("no pipe")?)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut delays = Vec::new();
    for line in BufReader::new(script.stdout.take().context("no pipe")?).split(b'\n') {
        let (line, now) = (line?, SystemTime::UNIX_EPOCH.elapsed()?);
        delays.extend(field(&line, "time").map(|it| now.saturating_sub(Duration::from_nanos(it))));
    }
    let statuses = [recorder.wait()?, script.wait()?];
    ensure!(statuses.iter().all(|it| it.success()) && !delays.is_empty(), "recording failed");
    delays.sort_unstable();
    let [median, longest] = [delays.len() / 2, delays.len() - 1].map(|it| delays[it].as_millis());
    Ok(format!("a row comes {median} ms after its event at the median, and {longest} ms at most"))
}

/// The peak heap of `Live` and of naming its rows, for a stream and for one ten times as long.
pub(crate) fn memory(_: &Options) -> Result<String> {
    let [short, long] = [10_000, 100_000].map(|jobs| {
        let (bytes, mut named) = (short_jobs(jobs), 0);
        let peak = heap::peak(|| {
            let mut live = Live::new().with_finder(Finder::new().symfs("/absent"));
            for bytes in bytes.chunks(64 << 10) {
                _ = live.push(bytes);
                while let Some(recording) = live.take() {
                    named += recording.rows().filter_map(|row| recording.locate(row.ip())).count();
                }
            }
        });
        (named > jobs as usize).then_some(peak as f64 / 1e6)
    });
    let (short, long) = short.zip(long).context("rows are missing")?;
    Ok(format!(
        "the heap peaks at {short:.2} MB with 10,000 processes, and {long:.2} MB with 100,000"
    ))
}

//! Call trees and durations from flow: beside perf, and under a limit on the heap.

use crate::inputs::Input;
use crate::race::{Kind, Line, Race, field, number};

const HEAP_LIMIT: &str = "--data=268435456";

/// `ours` completes a command with its input.
pub(crate) fn races<'a>(
    ours: impl Fn(&str) -> Line,
    perf: Option<&Line>,
    input: &Input,
) -> Vec<Race<'a>> {
    let mut races = Vec::new();
    if let Some(perf) = perf {
        let theirs = input.add_to(perf.words("script --call-trace"));
        races.extend(["report --by tree", "report --by duration"].map(|work| Race {
            kind: Kind::Command,
            work: format!("`{work}`"),
            peer: "`perf script --call-trace`",
            timed: [ours(work).job(), theirs.clone().job()],
            totals: None,
        }));
    }
    races.extend(["report --by function", "script --calls"].map(|work| Race {
        kind: Kind::Commands("`report`".into()),
        work: format!("`{work}`"),
        peer: "`report`",
        timed: [ours(work).job(), ours("report").job()],
        totals: None,
    }));
    let folded = ours("export --to folded -o -");
    let limited = Line::new("prlimit").words(HEAP_LIMIT).running(&folded);
    let count = |line: &[u8]| number(line.rsplit(|&byte| byte == b' ').next()?);
    let instructions = ours("report --by dso --format jsonl").sum(|it| field(it, "instructions"));
    races.push(Race {
        kind: Kind::Command,
        work: "`export --to folded` in a heap of 256 MiB".into(),
        peer: "no limit",
        timed: [limited.clone().job(), folded.job()],
        totals: Some(("instructions", [limited.sum(count), instructions])),
    });
    races
}

//! One line for each stack: its frames from the outermost in, and a count.

use hwtrace::Query;

use super::{Export, Outcome, Sink};
use crate::count::count;
use crate::escape::printable;

pub(super) fn write(_: &Export, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let recording = query.recording();
    let frame = |name: Option<&str>| printable(name.unwrap_or("[unknown]")).replace(';', ":");
    let (mut stacks, gaps) = count::<_, u64, _, u64>(
        query,
        |row| Some(((row.thread(), row.ip()), 1)),
        |(thread, ip)| {
            let symbol = recording.symbol(ip).map(|symbol| symbol.name());
            [recording.thread_name(thread), symbol].map(frame).join(";")
        },
    );
    stacks.sort_unstable();
    stacks.iter().try_for_each(|(stack, count)| writeln!(out, "{stack} {count}"))?;
    Ok(gaps.into())
}

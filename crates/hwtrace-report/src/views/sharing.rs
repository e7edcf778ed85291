//! The table of contended cache lines.

use hwtrace::Recording;
use hwtrace_analysis::{AccessCounts, CacheLine, LineUser, Sharing, Verdict};

use super::ranking::{Ranking, checked};
use super::{field, needs};
use crate::notes;
use crate::table::{Cell, Fields, TextColumn};

pub(super) const KEYS: [&str; 14] = [
    "cache_line",
    "pid",
    "dso",
    "variable",
    "variable_count",
    "sharing",
    "threads",
    "peer_loads",
    "loads",
    "stores",
    "total_latency",
    "accesses",
    "peer_period",
    "processes",
];
pub(super) const FALSE: &str = "false sharing";

pub(super) fn table<'r>(recording: &Recording<'_>, mut lines: Sharing<'r>) -> Ranking<'r> {
    let is_empty = lines.len() + lines.left_out() == 0;
    let mut notes = Vec::new();
    if is_empty {
        notes.push(needs::peers(recording, lines.has_sources()));
    } else {
        notes.extend(notes::counted_only(recording, lines.events(), lines.other_events()));
    }
    if needs::is_spe(recording) {
        notes.extend(needs::stores(recording));
    } else if !is_empty && !lines.has_sampled_stores() {
        notes.push(needs::sampled_stores());
    }

    let (gaps, left_out) = (lines.gaps().clone(), lines.left_out());
    let rows = (0..lines.len())
        .map(move |_| checked(lines.next(), lines.check()).map(|line| (row(&line), Vec::new())));
    let ranking = Ranking::of_rows(&KEYS, rows, gaps).with_left_out(left_out).with_text(text());
    ranking.with_note(notes)
}

pub(super) fn row(line: &CacheLine<'_>) -> Vec<Cell> {
    let users = line.users.iter().map(|(user, counts)| details(line, user, counts));
    let all = line.counts;
    vec![
        Cell::Address(line.address),
        line.pid.map(|pid| pid.0).into(),
        line.dso.into(),
        line.variables.first().copied().into(),
        (line.variables.len() as u64).into(),
        if line.verdict == Verdict::TrueSharing { "true" } else { "false" }.into(),
        (line.threads as u64).into(),
        all.peer_loads.into(),
        all.loads.into(),
        all.stores.into(),
        all.latency.into(),
        Cell::Details(users.collect()),
        (all.peer_period > 0).then_some(all.peer_period).into(),
        (line.processes as u64).into(),
    ]
}

fn details(
    line: &CacheLine<'_>,
    user: &LineUser<'_>,
    counts: &AccessCounts,
) -> Vec<(&'static str, Cell)> {
    let mut details = vec![
        ("offset", user.offset.into()),
        ("variable", user.variable.map(|(name, _)| name).into()),
        ("variable_offset", user.variable.map(|(_, offset)| offset).into()),
        ("pid", user.pid.filter(|_| line.processes > 1).map(|pid| pid.0).into()),
        ("tid", user.tid.map(|tid| tid.0).into()),
        ("comm", user.comm.into()),
        ("symbol", user.symbol.into()),
        ("peer_loads", counts.peer_loads.into()),
        ("loads", counts.loads.into()),
        ("stores", counts.stores.into()),
    ];
    details.extend(field::KEYS.into_iter().zip(field::cells(user.field.as_ref())));
    details
}

/// People are told of false sharing only where the samples show two threads and a store.
pub(super) fn verdict(row: Fields<'_>) -> Option<&'static str> {
    Some(match (row.text("sharing")?, row.number("threads")?, row.number("stores")?) {
        ("true", ..) => "true sharing",
        (_, 0 | 1, _) => "one thread seen",
        (_, _, 0) => "no stores seen",
        _ => FALSE,
    })
}

/// The busiest variable in a line, or else the mapping that holds it.
pub(super) fn subject(row: Fields<'_>) -> Option<String> {
    match (row.text("variable"), row.number("variable_count")?) {
        (Some(name), count @ 2..) => Some(format!("{name} and {} more", count - 1)),
        (name, _) => name.or(row.text("dso")).map(str::to_owned),
    }
}

fn text() -> Vec<TextColumn> {
    let place = |row: Fields<'_>| {
        Some(format!("{}+{}", row.text("variable")?, row.number("variable_offset")?))
    };
    let accesses = vec![
        TextColumn::Key("offset"),
        TextColumn::Computed("variable", place).medium_priority(),
        TextColumn::Computed("field", field::name).medium_priority(),
        TextColumn::Key("pid").low_priority(),
        TextColumn::Key("tid"),
        TextColumn::Key("comm").low_priority(),
        TextColumn::Key("loads"),
        TextColumn::Key("stores"),
        TextColumn::Titled("function", "symbol"),
    ];
    vec![
        TextColumn::Titled("peer period", "peer_period").low_priority(),
        TextColumn::Titled("peer loads", "peer_loads"),
        TextColumn::Computed("verdict", |row| verdict(row).map(str::to_owned)),
        TextColumn::Computed("variable", subject),
        TextColumn::Titled("cache line", "cache_line"),
        TextColumn::Key("threads").medium_priority(),
        TextColumn::Key("pid").low_priority(),
        TextColumn::Details("accesses", accesses),
    ]
}

//! The tables that have percentiles: those of instructions and of sources.

use hwtrace::MemorySource;
use hwtrace_analysis::{Entry, Profile, Site, Weight};

use super::profile::{Context, MEAN, MISS_RATES, SHARE, figures, miss_rates};
use super::ranking::Ranking;
use super::{needs, site};
use crate::table::{Cell, Figure, TextColumn};

/// The keys of [`cells`].
const KEYS: [&str; 15] = [
    "total_latency",
    "total_latency_p50",
    "total_latency_p90",
    "total_latency_p99",
    "total_latency_max",
    "issue_latency",
    "issue_latency_p50",
    "issue_latency_p90",
    "issue_latency_p99",
    "issue_latency_max",
    "translation_latency",
    "translation_latency_p50",
    "translation_latency_p90",
    "translation_latency_p99",
    "translation_latency_max",
];

pub(super) fn instructions<'r>(context: Context<'r>, profile: Profile<'r, Site>) -> Ranking<'r> {
    let recording = context.recording;
    let mut text = text(&profile, []);
    text.push(TextColumn::Key("op").low_priority());
    text.extend(site::text("instruction"));
    let notes =
        Context { weight: context.weight.or(Some(Weight::Latency)), ..context }.notes(&profile);
    let row = move |entry: Entry<Site>| {
        let (&site, totals) = (entry.key(), entry.totals());
        let op = totals.ops().map(|op| op.name().to_owned()).reduce(|ops, op| ops + " " + &op);
        let mut row = Vec::from(site::cells(site, recording));
        row.extend([Cell::from(op), totals.samples().into()]);
        row.extend(cells(&entry));
        let event = entry.event().name(recording).into();
        row.extend([event, totals.period().into(), site::dso_offset(site, recording)]);
        row.extend(miss_rates(totals));
        (row, figures(&entry))
    };
    let last = ["event", "period", "dso_offset"];
    let keys = [&site::KEYS[..], &["op", "samples"], &KEYS, &last, &MISS_RATES].concat();
    Ranking::of_profile(&keys, profile, row).with_text(text).with_note(notes)
}

pub(super) fn sources<'r>(context: Context<'r>, profile: Profile<'r, MemorySource>) -> Ranking<'r> {
    let recording = context.recording;
    let mut text = text(&profile, [TextColumn::Titled("cycles", "total_latency")]);
    text.insert(0, TextColumn::Key("source"));
    let notes = match profile.events() {
        [] => vec![needs::sources(recording)],
        _ => context.notes(&profile),
    };
    let row = move |entry: Entry<MemorySource>| {
        let mut row = vec![entry.key().name().into(), entry.totals().samples().into()];
        row.extend(cells(&entry));
        row.extend([entry.totals().period().into(), entry.event().name(recording).into()]);
        (row, figures(&entry))
    };
    let keys = [&["source", "samples"][..], &KEYS, &["period", "event"]].concat();
    Ranking::of_profile(&keys, profile, row).with_text(text).with_note(notes)
}

fn cells<K>(entry: &Entry<K>) -> impl Iterator<Item = Cell> + use<K> {
    let latencies = entry.latencies().copied().unwrap_or_default();
    [latencies.total, latencies.issue, latencies.translation].into_iter().flat_map(|it| match it {
        Some(it) => [it.sum, it.p50, it.p90, it.p99, it.max].map(Cell::from),
        None => [const { Cell::Unknown }; 5],
    })
}

/// What people see: the mean and percentiles of the total, and the means of its two parts.
fn text<K>(
    profile: &Profile<'_, K>,
    sums: impl IntoIterator<Item = TextColumn>,
) -> Vec<TextColumn> {
    let share = TextColumn::Figure(Figure { decimals: 1, ..SHARE });
    let mut text =
        vec![share, TextColumn::Key("period").low_priority(), TextColumn::Key("samples")];
    text.extend(sums);
    text.extend([
        TextColumn::Figure(Figure { title: "mean", ..MEAN }),
        TextColumn::Titled("p50", "total_latency_p50").medium_priority(),
        TextColumn::Titled("p90", "total_latency_p90").low_priority(),
        TextColumn::Titled("p99", "total_latency_p99").medium_priority(),
        TextColumn::Mean("issue", ["issue_latency", "samples"]).medium_priority(),
        TextColumn::Mean("xlat", ["translation_latency", "samples"]).medium_priority(),
    ]);
    if profile.events().len() > 1 {
        text.push(TextColumn::Key("event"));
    }
    text
}

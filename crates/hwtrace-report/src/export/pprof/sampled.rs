//! Samples and SPE records, to the instruction.

use hwtrace::abi::{Attr, PmuType};
use hwtrace::{Query, Recording};
use hwtrace_analysis::{Event, StackCounts, StackTotals, Weight};
use rustc_hash::FxHashMap;

use super::writer::Writer;
use crate::export::job::{Outcome, Settings, Sink};
use crate::{Remarks, notes};

/// `PERF_COUNT_SW_CPU_CLOCK` and `PERF_COUNT_SW_TASK_CLOCK`.
const CLOCKS: [u64; 2] = [0, 1];

type Getter = fn(&StackTotals) -> u64;

const LATENCIES: [(&str, Getter); 3] = [
    ("total_latency", |it| it.total_latency),
    ("issue_latency", |it| it.issue_latency),
    ("translation_latency", |it| it.translation_latency),
];

pub(super) fn write(settings: &Settings, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let (recording, counts) = (query.recording(), StackCounts::of(query));
    let mut writer = Writer::new(recording, settings.inlined, out);
    let columns = columns(recording, &counts, settings.weight, &mut writer);

    let (addresses, mut samples) = (counts.addresses(), vec![0; counts.addresses().len()]);
    for stack in counts.iter() {
        if let Some(leaf) = stack.frames().next() {
            samples[leaf] += stack.totals().samples;
        }
    }
    writer.tables.list_mappings(addresses.iter().copied().zip(samples));

    let mut ids = vec![None; addresses.len()];
    for stack in counts.iter() {
        let tables = &mut writer.tables;
        let id =
            |at: usize| *ids[at].get_or_insert_with(|| tables.instruction(Some(addresses[at])));
        let mut locations = Vec::from_iter(stack.frames().map(id));
        if locations.is_empty() {
            locations.push(tables.instruction(None));
        }
        let value = |&(event, read): &(Event, Getter)| {
            if event == stack.event() { read(&stack.totals()) } else { 0 }
        };
        writer.sample(stack.comm(), locations, columns.iter().map(value))?;
    }
    writer.finish()?;
    let mut remarks = Remarks::from(counts.gaps().clone());
    if settings.weight == Weight::Latency && counts.iter().all(|it| it.totals().total_latency == 0)
    {
        remarks.notes.push(notes::no_latencies());
    }
    Ok(remarks)
}

/// Declares each event's values. No two events share one, since their units differ.
fn columns(
    recording: &Recording<'_>,
    counts: &StackCounts<'_>,
    weight: Weight,
    writer: &mut Writer<'_, '_>,
) -> Vec<(Event, Getter)> {
    let mut totals = FxHashMap::<Event, StackTotals>::default();
    for stack in counts.iter() {
        *totals.entry(stack.event()).or_default() += stack.totals();
    }
    if totals.is_empty() {
        writer.value_type("samples", "count", true);
    }
    let mut columns = Vec::new();
    for &event in counts.events() {
        let name = event.name(recording).unwrap_or("events");
        let prefix = if totals.len() > 1 { format!("{name}_") } else { String::new() };
        let mut add = |name: &str, unit, is_default, read: Getter| {
            writer.value_type(name, unit, is_default);
            columns.push((event, read));
        };
        let is_spe = event.index().and_then(|it| recording.sample_counts().get(it)) == Some(&0);
        let is_counted = weight == Weight::Samples || is_spe && weight == Weight::Period;
        add(&format!("{prefix}samples"), "count", is_counted, |it| it.samples);
        if !is_spe {
            let recorded = event.index().and_then(|it| recording.data().events().get(it));
            add(
                name,
                recorded.map_or("count", |it| unit(&it.attr)),
                weight == Weight::Period,
                |it| it.period,
            );
        }
        for (name, read) in LATENCIES.into_iter().filter(|(_, read)| read(&totals[&event]) > 0) {
            add(&format!("{prefix}{name}"), "cycles", weight == Weight::Latency, read);
        }
    }
    columns
}

fn unit(attr: &Attr) -> &'static str {
    let is_clock = attr.pmu == PmuType::SOFTWARE && CLOCKS.contains(&attr.config);
    if is_clock { "nanoseconds" } else { "count" }
}

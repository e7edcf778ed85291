//! The tables of call stacks: inclusive weight, callers, callees, the tree and durations.

use std::cmp::Reverse;
use std::time::Duration;

use hwtrace::{Query, Time};
use hwtrace_analysis::calls::{CallTree, Durations, FunctionDurations, Inclusive};
use hwtrace_analysis::{Event, Function, Profile, Weight};
use rustc_hash::FxHashMap;

use super::profile::{Context, SHARE};
use super::ranking::Ranking;
use super::{key, site};
use crate::table::{Fields, Figure, TextColumn};
use crate::{Cell, Note, Printable, Remedy, View, call_names, notes};

const INCLUSIVE: Figure = Figure { title: "inclusive", ..SHARE };
/// Deeper rows of a tree are indented no further.
const MAX_INDENT: u64 = 40;

pub(super) fn has_stacks(query: &Query<'_>) -> bool {
    query.is_of_flow() || query.recording().has_stacks()
}

fn tree_of<'r>(query: &Query<'r>, weight: Option<Weight>) -> CallTree<'r> {
    CallTree::builder().weight(weight.unwrap_or_default()).or_period().with_callees().build(query)
}

fn percent(part: u64, whole: u64) -> Option<f64> {
    Some(100.0 * part as f64 / whole.max(1) as f64)
}

fn notes(query: &Query<'_>, tree: &CallTree<'_>) -> Vec<Note> {
    if tree.is_of_flow() {
        return notes::of_flow(query.recording(), tree.roots().len() == 0, tree.gaps());
    }
    if has_stacks(query) {
        return Vec::new();
    }
    vec![Note::new("this recording has no call stacks").with(Remedy::RecordStacks)]
}

/// [`View::Function`], with a column more, and rows for the functions that only call others.
pub(super) fn functions<'r>(
    context: Context<'r>,
    query: &Query<'r>,
    mut profile: Profile<'r, Function<'r>>,
) -> Ranking<'r> {
    let (tree, entries) = (tree_of(query, context.weight), Vec::from_iter(&mut profile));
    let callers = tree.inclusive();
    let all = || entries.iter().map(|it| *it.key()).chain(callers.iter().map(|it| it.function));
    let (names, (mut keys, mut text, row)) =
        (key::functions(all()), context.columns(&profile, key::functions(all())));

    let mut unseen =
        FxHashMap::from_iter(callers.iter().map(|it| ((it.event, it.function), it.weight)));
    let totals = FxHashMap::from_iter(tree.events().into_iter().map(|it| (it, tree.total(it))));
    let mut rows = Vec::from_iter(entries.into_iter().map(|entry| {
        let event = (!context.is_of_flow).then(|| entry.event());
        let weight = unseen.remove(&(event, entry.key().whole_binary()));
        (event, weight.max(Some(entry.weight())), Ok(entry))
    }));
    let unseen = callers.iter().filter(|it| unseen.contains_key(&(it.event, it.function)));
    rows.extend(unseen.map(|&it| (it.event, Some(it.weight), Err(it))));
    let place = |event: Option<Event>| profile.events().iter().position(|&it| Some(it) == event);
    rows.sort_by_key(|&(event, ..)| (place(event).unwrap_or(usize::MAX), event));

    let width = keys.len();
    let caller_cells = move |it: Inclusive<'r>| {
        let event = it.event.and_then(|event| event.name(context.recording));
        let counts = match it.calls {
            Some(calls) => vec![0u64.into(), calls.into()],
            None => vec![0u64.into(), 0u64.into(), Cell::Unknown, event.into()],
        };
        (names.row(&it.function, counts), vec![Some(0.0)])
    };
    let rows = rows.into_iter().map(move |(event, inclusive, entry)| {
        let (mut cells, mut figures) = entry.map_or_else(&caller_cells, &row);
        cells.resize(width, Cell::Unknown);
        cells.push(inclusive.into());
        figures.resize(2, None);
        figures.push(inclusive.zip(totals.get(&event)).and_then(|(it, &all)| percent(it, all)));
        Ok((cells, figures))
    });
    keys.push("inclusive");
    text.insert(1, TextColumn::Figure(Figure { index: 2, ..INCLUSIVE }));
    let ranking = Ranking::of_rows(&keys, rows, profile.gaps().clone());
    ranking.with_text(text).with_note(context.notes(&profile))
}

/// [`View::Caller`] and [`View::Callee`].
pub(super) fn neighbours<'r>(query: &Query<'r>, view: View, weight: Option<Weight>) -> Ranking<'r> {
    let (recording, tree) = (query.recording(), tree_of(query, weight));
    let mut found = if view == View::Caller { tree.callers() } else { tree.callees() };
    let mut notes = notes(query, &tree);
    if !query.filters_code() {
        found.clear();
        let cause = format!("the view `{view}` is of one function");
        notes.push(Note::new(cause).with(Remedy::ChooseFunction));
    } else if found.is_empty() && has_stacks(query) && tree.roots().len() > 0 {
        let cause = format!("that code is in the stacks, but none of them shows a {view} of it");
        notes.push(Note::new(cause));
    }
    let events = Vec::from_iter(tree.events().into_iter().flatten());
    notes.extend(notes::ranked_apart(recording, &events));
    let totals = FxHashMap::from_iter(tree.events().into_iter().map(|it| (it, tree.total(it))));
    let names = key::functions(found.iter().map(|it| it.function));
    let keys = names.keys_around(&["inclusive", "calls", "event"]);
    let mut text = vec![TextColumn::Figure(SHARE)];
    text.extend(["inclusive", "calls"].map(TextColumn::Key));
    if events.len() > 1 {
        text.push(TextColumn::Key("event"));
    }
    text.extend(names.text.iter().cloned());
    let rows = found.into_iter().map(move |it| {
        let event = it.event.and_then(|event| event.name(recording));
        let cells = names.row(&it.function, [it.weight.into(), it.calls.into(), event.into()]);
        Ok((cells, vec![percent(it.weight, totals[&it.event])]))
    });
    Ranking::of_rows(&keys, rows, tree.gaps().clone()).with_text(text).with_note(notes)
}

/// [`View::Tree`]: the heaviest nodes of the first event, each under its caller.
pub(super) fn tree<'r>(query: &Query<'r>, weight: Option<Weight>, top: usize) -> Ranking<'r> {
    let (recording, tree) = (query.recording(), tree_of(query, weight));
    let events = Vec::from_iter(tree.events().into_iter().flatten());
    let (event, mut notes) = (events.first().copied(), notes(query, &tree));
    if let Some((first, others)) = events.split_at_checked(1) {
        notes.extend(notes::counted_only(recording, first, others));
    }
    let (total, is_of_flow) = (tree.total(event), tree.is_of_flow());
    let (nodes, left_out) = tree.heaviest(event, top);
    let nodes = Vec::from_iter(nodes.map(|(root, depth, node)| {
        let counts = [depth as u64, node.inclusive(), node.weight(), node.count()];
        (root.thread_name(), node.label_index(), counts)
    }));
    let functions = Vec::from_iter(tree.labels().iter().map(|label| label.function()));
    let names = key::functions(functions.iter().copied());
    let keys = names.keys_around(&["comm", "depth", "inclusive", "weight", "calls"]);
    let rows = nodes.into_iter().map(move |(comm, label, [depth, inclusive, own, count])| {
        let calls = is_of_flow.then_some(count).into();
        let counts = [comm.into(), depth.into(), inclusive.into(), own.into(), calls];
        let figures = vec![percent(inclusive, total), percent(own, total)];
        Ok((names.row(&functions[label], counts), figures))
    });
    let text = vec![
        TextColumn::Figure(INCLUSIVE),
        TextColumn::Figure(Figure { title: "self", index: 1, ..SHARE }),
        TextColumn::Key("calls"),
        TextColumn::Key("comm").low_priority(),
        TextColumn::Computed("function", indented),
    ];
    let ranking = Ranking::of_rows(&keys, rows, tree.gaps().clone());
    ranking.with_left_out(left_out).with_text(text).with_note(notes)
}

/// Code with no symbol goes by its binary's name, in brackets.
fn name(row: Fields<'_>) -> String {
    let file = row.text("dso").map_or("unknown", site::file_name).trim_matches(['[', ']']);
    row.text("symbol").map_or_else(|| format!("[{file}]"), str::to_owned)
}

fn indented(row: Fields<'_>) -> Option<String> {
    let depth = row.number("depth")?;
    let mark = if depth > MAX_INDENT { format!("[{depth}] ") } else { String::new() };
    Some("  ".repeat(depth.min(MAX_INDENT) as usize) + &mark + &name(row))
}

/// [`View::Duration`].
pub(super) fn durations<'r>(query: &Query<'r>, top: usize) -> Ranking<'r> {
    let durations = Durations::of(query);
    let functions = durations.functions().to_vec();
    let mut notes = Vec::new();
    if query.is_of_flow() {
        notes = notes::of_flow(query.recording(), functions.is_empty(), durations.gaps());
    }
    if !durations.has_times() {
        notes.push(Note::new("durations need a trace with times").with(Remedy::RecordTimedFlow));
    } else if let calls @ 1.. = durations.partial_calls() {
        notes.push(Note::new(format!(
            "calls left out, as their beginning or end is not in the trace: {calls}"
        )));
    }
    if let Some(bits) = durations.significant_bits() {
        notes.push(Note::new(format!(
            "there are so many durations that percentiles are rounded down to {bits} bits"
        )));
    }
    // The function whose slowest call stands out most.
    let excess = |it: &&FunctionDurations<'_>| Reverse(it.slowest().duration - it.percentile(50.0));
    notes.extend(functions.iter().take(top).min_by_key(excess).map(slowest_call));

    let names = key::functions(functions.iter().map(FunctionDurations::function));
    let keys = names.keys_around(&[
        "calls",
        "total_duration",
        "duration_p50",
        "duration_p90",
        "duration_p99",
        "duration_max",
        "off_cpu",
        "slowest_time",
        "slowest_end",
        "slowest_tid",
    ]);
    let text = vec![
        TextColumn::Key("calls"),
        TextColumn::Titled("total ns", "total_duration"),
        TextColumn::Titled("p50", "duration_p50"),
        TextColumn::Titled("p99", "duration_p99"),
        TextColumn::Titled("max", "duration_max"),
        TextColumn::Titled("off CPU", "off_cpu"),
        TextColumn::Computed("slowest at", |row| {
            Some(Time(row.number("slowest_time")?).to_string())
        }),
        TextColumn::Titled("tid", "slowest_tid"),
        TextColumn::Computed("symbol", |row| Some(name(row))),
    ];
    // Without switch records, none seems to have been off the CPU.
    let has_switches = functions.iter().any(|it| !it.off_cpu().is_zero());
    let rows = functions.into_iter().map(move |it| {
        let (slowest, nanos) = (it.slowest(), |it: Duration| Cell::from(it.as_nanos() as u64));
        let mut counts = vec![it.calls().into(), nanos(it.total())];
        counts.extend([50.0, 90.0, 99.0, 100.0].map(|percent| nanos(it.percentile(percent))));
        counts.push(has_switches.then(|| nanos(it.off_cpu())).into());
        counts.extend([slowest.times.start(), slowest.times.end()].map(|time| time.0.into()));
        counts.push(slowest.thread.map(|thread| thread.tid().0).into());
        names.row(&it.function(), counts)
    });
    Ranking::new(&keys, rows, durations.gaps().clone()).with_text(text).with_note(notes)
}

fn slowest_call(function: &FunctionDurations<'_>) -> Note {
    let (name, slowest) = (call_names::of_function(function.function()), function.slowest());
    let tid = slowest.thread.map(|thread| thread.tid());
    Note::new(format!("the slowest call of {}", Printable(name)))
        .with(Remedy::SeeCalls { tid, times: slowest.times.clone() })
}

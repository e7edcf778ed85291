//! One line for each stack: its frames from the outermost in, and a count.

use std::collections::BTreeMap;
use std::convert::Infallible;

use hwtrace::{Query, Recording, Row, Stacks, Thread};
use rustc_hash::FxHashMap;

use super::call_tree::{CallTree, Node};
use super::calls::{CallStack, Observer};
use super::labels::{Label, Labels, UNKNOWN};
use super::lanes::{Lanes, each_row};
use super::{Export, Outcome, Sink};
use crate::Remarks;
use crate::cache::Cache;
use crate::count::fold;
use crate::escape::printable;
use crate::events::{Event, Weights};
use crate::views::flow_notes;

/// Of a deeper stack, only the innermost frame is added to these. The text grows as the depth squared.
const MAX_TRACED_DEPTH: usize = 512;
/// Parts a frame's name from its function's start, until it is known whether that is needed.
const START: char = '\0';

type Lines = FxHashMap<String, u64>;

pub(super) fn write(export: &Export, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let Folded { stacks, remarks, .. } = Folded::of(export, query, Events::All);
    stacks.iter().try_for_each(|(stack, count)| writeln!(out, "{stack} {count}"))?;
    Ok(remarks)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Events {
    All,
    /// Widths in different units cannot share a picture.
    Main,
}

pub(super) struct Folded {
    pub(super) stacks: BTreeMap<String, u64>,
    /// What the counts count.
    #[cfg_attr(not(feature = "flamegraph"), expect(dead_code))]
    pub(super) unit: String,
    pub(super) remarks: Remarks,
}

impl Folded {
    pub(super) fn of(export: &Export, query: &Query<'_>, events: Events) -> Self {
        if query.is_of_flow() { Self::traced(query) } else { Self::sampled(export, query, events) }
    }

    fn traced(query: &Query<'_>) -> Self {
        let recording = query.recording();
        let (mut labels, mut tree) = (Labels::new(recording, false), CallTree::new());
        let mut lanes = Lanes::<(CallStack, Path)>::new();
        let Ok(gaps) = each_row(query, |row| {
            match row {
                Row::Branch(branch) => {
                    let (stack, path) = lanes.of(row, |_| Default::default());
                    if path.thread.replace(row.thread()) != Some(row.thread()) {
                        let name = recording.thread_name(row.thread()).unwrap_or(UNKNOWN);
                        path.rename(labels.named(name), &mut tree);
                    }
                    stack.follow(branch, &mut labels, &mut (path, &mut tree));
                }
                Row::Gap(gap) => {
                    if let Some((stack, path)) = lanes.broken_by(gap) {
                        stack.clear(&mut (path, &mut tree));
                    }
                }
                _ => {}
            }
            Ok::<(), Infallible>(())
        });
        let stacks = told_apart(lines(&tree, &labels));
        let notes = flow_notes(recording, stacks.is_empty(), &gaps);
        Self { stacks, unit: "instructions".to_owned(), remarks: Remarks { gaps, notes } }
    }

    fn sampled(export: &Export, query: &Query<'_>, wanted: Events) -> Self {
        let recording = query.recording();
        let (threads, gaps) = fold(
            query,
            || Folder::new(export, recording),
            #[inline(always)]
            |folder, row| folder.add(row),
            Folder::finish,
        );
        let mut parts = Vec::from_iter(threads.into_iter().flatten());
        let weights =
            parts.iter().flat_map(|(event, lines)| lines.values().map(|&it| (*event, it)));
        let (events, mut remarks) = (Weights::new(recording, weights), Remarks::from(gaps));
        let main = events.main();
        if wanted == Events::Main {
            parts.retain(|(event, _)| main.contains(event));
            remarks.notes.extend(crate::notes::counted_only(recording, &main, &events.others()));
        }

        // An event is worth a frame only among others.
        let are_several = parts.iter().any(|(event, _)| *event != parts[0].0);
        let mut all = Lines::default();
        for (event, lines) in parts {
            let name = event.name(recording).unwrap_or(UNKNOWN);
            let root = if are_several { frame(name) + ";" } else { String::new() };
            lines.into_iter().for_each(|(line, count)| add(&mut all, root.clone() + &line, count));
        }
        let unit = match main[..] {
            [event] if recording.sample_counts().iter().any(|&it| it > 0) => event.name(recording),
            [_] => Some("samples"),
            _ => None,
        };
        Self { stacks: told_apart(all), unit: frame(unit.unwrap_or("events")), remarks }
    }
}

/// A traced thread's way through the tree: its name, and then its calls.
#[derive(Default)]
struct Path {
    thread: Option<Option<Thread>>,
    steps: Vec<(Label, Node)>,
}

impl Path {
    #[inline]
    fn push(&mut self, label: Label, tree: &mut CallTree) {
        let caller = self.steps[..self.steps.len().min(MAX_TRACED_DEPTH)].last();
        self.steps.push((label, tree.child(caller.map_or(CallTree::ROOT, |it| it.1), label)));
    }

    fn rename(&mut self, name: Label, tree: &mut CallTree) {
        let calls = std::mem::take(&mut self.steps).into_iter().skip(1).map(|(label, _)| label);
        std::iter::once(name).chain(calls).for_each(|label| self.push(label, tree));
    }
}

impl Observer for (&mut Path, &mut CallTree) {
    #[inline]
    fn push(&mut self, function: Label) {
        self.0.push(function, self.1);
    }

    #[inline]
    fn pop(&mut self) {
        self.0.steps.pop();
    }

    #[inline]
    fn ran(&mut self, instructions: u32) {
        self.0.steps.last().inspect(|&&(_, node)| self.1.add(node, instructions.into()));
    }
}

/// One thread's share of the SPE records and samples.
struct Folder<'r> {
    recording: &'r Recording<'r>,
    stacks: Stacks<'r>,
    labels: Labels<'r>,
    trees: Vec<(Event, CallTree)>,
    /// The index of a thread's tree, and its node there.
    roots: Cache<(Event, Option<Thread>), (usize, Node)>,
}

impl<'r> Folder<'r> {
    fn new(export: &Export, recording: &'r Recording<'r>) -> Self {
        Self {
            recording,
            stacks: recording.stacks(),
            labels: Labels::new(recording, export.inlined),
            trees: Vec::new(),
            roots: Cache::new(),
        }
    }

    #[inline(always)]
    fn add(&mut self, row: &Row) {
        if !matches!(row, Row::Spe(_) | Row::Sample(_)) {
            return;
        }
        let who = (Event::of(row, self.recording), row.thread());
        let (index, mut node) = self.roots.get(who).unwrap_or_else(|| self.root(who));
        let tree = &mut self.trees[index].1;
        let stack = row.as_sample().and_then(|sample| self.stacks.of(sample));
        match stack.map(|stack| stack.frames()).filter(|frames| !frames.is_empty()) {
            None => node = tree.child(node, self.labels.function(row.ip())),
            Some(frames) => {
                for &frame in frames.iter().rev() {
                    let calls = self.labels.frame(frame).iter().rev();
                    node = calls.fold(node, |node, &call| tree.child(node, call));
                }
            }
        }
        tree.add(node, row.profile_weight());
    }

    #[inline(never)]
    fn root(&mut self, (event, thread): (Event, Option<Thread>)) -> (usize, Node) {
        let index = self.trees.iter().position(|it| it.0 == event).unwrap_or_else(|| {
            self.trees.push((event, CallTree::new()));
            self.trees.len() - 1
        });
        let name = self.labels.named(self.recording.thread_name(thread).unwrap_or(UNKNOWN));
        let root = (index, self.trees[index].1.child(CallTree::ROOT, name));
        self.roots.insert((event, thread), root);
        root
    }

    fn finish(self) -> Vec<(Event, Lines)> {
        self.trees.iter().map(|(event, tree)| (*event, lines(tree, &self.labels))).collect()
    }
}

fn add(lines: &mut Lines, line: String, count: u64) {
    let total = lines.entry(line).or_default();
    *total = total.saturating_add(count);
}

fn lines(tree: &CallTree, labels: &Labels<'_>) -> Lines {
    let (mut frames, mut lines) = (FxHashMap::<Label, String>::default(), Lines::default());
    let text = |label| match (frame(labels.text(label)), labels.start(label)) {
        (name, Some((file, address))) => format!("{name}{START}{}+{address:#x}", frame(file)),
        (name, None) => name,
    };
    for (stack, count) in tree.stacks() {
        let mut line = String::new();
        for label in Vec::from_iter(stack).into_iter().rev() {
            line += if line.is_empty() { "" } else { ";" };
            line += frames.entry(label).or_insert_with(|| text(label));
        }
        add(&mut lines, line, count);
    }
    lines
}

/// Keeps a function's start only where it would otherwise be drawn as one with another.
fn told_apart(lines: Lines) -> BTreeMap<String, u64> {
    fn frames(line: &str) -> impl Iterator<Item = (&str, &str)> {
        line.split(';').map(|frame| frame.split_once(START).unwrap_or((frame, "")))
    }
    // By its caller's number and its name: a frame's number, one of its starts, and whether it has more.
    let mut nodes = FxHashMap::<(usize, &str), (usize, &str, bool)>::default();
    for line in lines.keys() {
        let mut caller = 0;
        for (name, start) in frames(line) {
            let next = nodes.len() + 1;
            let (number, first, has_more) =
                nodes.entry((caller, name)).or_insert((next, "", false));
            if first.is_empty() {
                *first = start;
            }
            *has_more |= !start.is_empty() && *first != start;
            caller = *number;
        }
    }
    let mut stacks = BTreeMap::<String, u64>::new();
    for (line, &count) in &lines {
        let (mut caller, mut stack) = (0, String::new());
        for (name, start) in frames(line) {
            let (number, _, has_more) = nodes[&(caller, name)];
            stack.extend([if caller == 0 { "" } else { ";" }, name]);
            if has_more && !start.is_empty() {
                stack.extend([" (", start, ")"]);
            }
            caller = number;
        }
        let total = stacks.entry(stack).or_default();
        *total = total.saturating_add(count);
    }
    stacks
}

/// The format has no escapes, so whatever would be read as more than a name is changed.
fn frame(name: &str) -> String {
    // XML has no way to write the last two.
    let name = printable(name).replace(';', ":").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let name = Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or(UNKNOWN);
    let comment_guard = if name.starts_with('#') { "_" } else { "" };
    match name.rsplit_once(' ') {
        // Two numbers at the end of a line are a count before and a count after.
        Some((head, last)) if last.chars().all(|c| c.is_ascii_digit() || c == '.' || c == '+') => {
            format!("{comment_guard}{head}_{last}")
        }
        _ => format!("{comment_guard}{name}"),
    }
}

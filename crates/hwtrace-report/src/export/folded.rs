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
use crate::count::{fold, merge_counts};
use crate::escape::printable;
use crate::views::is_flow;

/// Of a deeper stack, only the innermost frame is added to these. The text grows as the depth squared.
const MAX_TRACED_DEPTH: usize = 512;

pub(super) fn write(export: &Export, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let Folded { stacks, remarks, .. } = Folded::of(export, query);
    stacks.iter().try_for_each(|(stack, count)| writeln!(out, "{stack} {count}"))?;
    Ok(remarks)
}

pub(super) struct Folded {
    pub(super) stacks: BTreeMap<String, u64>,
    /// What the counts count.
    #[cfg_attr(not(feature = "flamegraph"), expect(dead_code))]
    pub(super) unit: &'static str,
    pub(super) remarks: Remarks,
}

impl Folded {
    pub(super) fn of(export: &Export, query: &Query<'_>) -> Self {
        let traced = is_flow(query.recording()).then(|| Self::traced(query));
        traced.filter(|it| !it.stacks.is_empty()).unwrap_or_else(|| Self::sampled(export, query))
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
        let mut remarks = Remarks::from(gaps);
        if let samples @ 1.. = recording.sample_counts().iter().sum::<u64>() {
            remarks
                .notes
                .push(format!("left out: {samples} ordinary samples, which `--event NAME` folds"));
        }
        Self { stacks: lines(&tree, &labels).into_iter().collect(), unit: "instructions", remarks }
    }

    fn sampled(export: &Export, query: &Query<'_>) -> Self {
        let recording = query.recording();
        let (folder, gaps) = fold(
            query,
            || Folder::new(export, recording),
            #[inline(always)]
            |folder, row| folder.add(row),
            |mut folder, other| {
                folder.merged = merge_counts(std::mem::take(&mut folder.merged), other.finish());
                folder
            },
        );
        let mut lines = Vec::from_iter(folder.finish());

        // Each line starts with its event, which is worth a frame only among others.
        fn event(line: &str) -> &str {
            line.split(';').next().unwrap_or_default()
        }
        if lines.windows(2).all(|pair| event(&pair[0].0) == event(&pair[1].0)) {
            lines.iter_mut().for_each(|(line, _)| _ = line.drain(..=event(line).len()));
        }
        Self { stacks: lines.into_iter().collect(), unit: "samples", remarks: gaps.into() }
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
    tree: CallTree,
    roots: Cache<(Option<usize>, Option<Thread>), Node>,
    merged: FxHashMap<String, u64>,
}

impl<'r> Folder<'r> {
    fn new(export: &Export, recording: &'r Recording<'r>) -> Self {
        Self {
            recording,
            stacks: recording.stacks(),
            labels: Labels::new(recording, export.inlined),
            tree: CallTree::new(),
            roots: Cache::new(),
            merged: FxHashMap::default(),
        }
    }

    #[inline(always)]
    fn add(&mut self, row: &Row) {
        if !matches!(row, Row::Spe(_) | Row::Sample(_)) {
            return;
        }
        let who = (self.recording.event_of(row), row.thread());
        let mut node = self.roots.get(who).unwrap_or_else(|| self.root(who));
        let stack = row.as_sample().and_then(|sample| self.stacks.of(sample));
        match stack.map(|stack| stack.frames()).filter(|frames| !frames.is_empty()) {
            None => node = self.tree.child(node, self.labels.function(row.ip())),
            Some(frames) => {
                for &frame in frames.iter().rev() {
                    let calls = self.labels.frame(frame).iter().rev();
                    node = calls.fold(node, |node, &call| self.tree.child(node, call));
                }
            }
        }
        self.tree.add(node, 1);
    }

    #[inline(never)]
    fn root(&mut self, (event, thread): (Option<usize>, Option<Thread>)) -> Node {
        let name = event.map(|event| self.recording.event_names()[event].as_str());
        let root = [name, self.recording.thread_name(thread)]
            .into_iter()
            .fold(CallTree::ROOT, |node, name| {
                self.tree.child(node, self.labels.named(name.unwrap_or(UNKNOWN)))
            });
        self.roots.insert((event, thread), root);
        root
    }

    fn finish(self) -> FxHashMap<String, u64> {
        merge_counts(self.merged, lines(&self.tree, &self.labels))
    }
}

fn lines(tree: &CallTree, labels: &Labels<'_>) -> FxHashMap<String, u64> {
    let (mut frames, mut lines) = (FxHashMap::<Label, String>::default(), FxHashMap::default());
    for (stack, count) in tree.stacks() {
        let mut line = String::new();
        for label in Vec::from_iter(stack).into_iter().rev() {
            line += if line.is_empty() { "" } else { ";" };
            line += frames.entry(label).or_insert_with(|| frame(labels.text(label)));
        }
        *lines.entry(line).or_default() += count;
    }
    lines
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

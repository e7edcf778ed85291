//! One line for each stack: its frames from the outermost in, and a count.

use std::collections::BTreeMap;

use hwtrace::{Query, Recording, Row, Stacks, Thread};
use rustc_hash::FxHashMap;

use super::call_tree::{CallTree, Node};
use super::labels::{Label, Labels, UNKNOWN};
use super::{Export, Outcome, Sink};
use crate::Remarks;
use crate::cache::Cache;
use crate::count::{fold, merge_counts};
use crate::escape::printable;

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

//! One line for each stack: its frames from the outermost in, and a count.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use hwtrace::{Query, Recording};
use hwtrace_analysis::Weight;
use hwtrace_analysis::calls::{CallTree, Label, Node, Root};

use super::job::{Outcome, Settings, Sink};
use crate::Remarks;
use crate::buffer::Buffer;
use crate::call_names::{self, UNKNOWN};
use crate::escape::printable;
use crate::notes;
use crate::views::file_name;

/// Of a deeper stack, only the innermost frame is added to these. The text grows as the depth squared.
const MAX_DEPTH: usize = 511;

pub(super) fn write(settings: &Settings, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let (tree, remarks) = tree(settings, query);
    let roots = Vec::from_iter(tree.roots());
    lines((&tree, &roots), query.recording(), 0, &mut |line| out.write_all(line))?;
    Ok(remarks)
}

pub(super) fn tree<'r>(settings: &Settings, query: &Query<'r>) -> (CallTree<'r>, Remarks) {
    let tree = CallTree::builder().weight(settings.weight).inlined(settings.inlined).build(query);
    let (mut remarks, is_empty) = (Remarks::from(tree.gaps().clone()), tree.roots().len() == 0);
    if tree.is_of_flow() {
        remarks.notes = notes::of_flow(query.recording(), is_empty, &remarks.gaps);
    }
    if settings.weight != Weight::Period && tree.is_of_flow() {
        remarks.notes.push(notes::flow_has_no_weight());
    } else if settings.weight == Weight::Latency && is_empty {
        remarks.notes.push(notes::no_latencies());
    }
    (tree, remarks)
}

/// Passes the lines of some roots, sorted by their stacks. Frames lighter than `least` show no callees.
pub(super) fn lines(
    (tree, roots): (&CallTree<'_>, &[Root<'_, '_>]),
    recording: &Recording<'_>,
    least: u64,
    out: &mut dyn FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    // An event is worth a frame only among others.
    let are_several = roots.iter().any(|root| root.event() != roots[0].event());
    let mut by_prefix = BTreeMap::<String, Vec<_>>::new();
    for root in roots {
        let event = root.event().filter(|_| are_several);
        let event = event.map(|event| frame(event.name(recording).unwrap_or(UNKNOWN)) + ";");
        let prefix =
            event.unwrap_or_default() + &frame(root.thread_name().unwrap_or(UNKNOWN)) + ";";
        by_prefix.entry(prefix).or_default().extend(root.children());
    }
    let (texts, line) = (Texts::new(tree.labels()), Buffer::default());
    let mut writer = Writer { texts, least, out, line, nodes: Vec::new(), parts: Vec::new() };
    for (prefix, nodes) in by_prefix {
        writer.line.truncate(0);
        writer.line.str(&prefix);
        writer.nodes = nodes;
        writer.write_level(0, 0)?;
    }
    Ok(())
}

/// Each label's name, and the same with its start, as indices of `sorted`.
struct Texts {
    /// Each text twice: alone, and with the `;` that sorts its callees' lines among the others.
    sorted: Vec<String>,
    by_label: Vec<[Text; 2]>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Text {
    alone: u32,
    continued: u32,
}

impl Texts {
    fn new(labels: &[Label<'_>]) -> Self {
        let texts = Vec::from_iter(labels.iter().map(|label| {
            let (name, function) = (frame(&call_names::of_label(label)), label.function());
            let start = function.dso().zip(function.link_address()).filter(|_| !label.is_inlined());
            let start = start.map(|(dso, it)| format!(" ({}+{:#x})", frame(file_name(dso)), it.0));
            [name.clone(), name + &start.unwrap_or_default()]
        }));
        let both = texts.iter().flatten().flat_map(|text| [text.clone(), format!("{text};")]);
        let mut sorted = Vec::from_iter(both);
        sorted.sort_unstable();
        sorted.dedup();
        let index = |text: &str| sorted.partition_point(|it| it.as_str() < text) as u32;
        let text = |text: String| Text { alone: index(&text), continued: index(&(text + ";")) };
        let by_label = texts.into_iter().map(|pair| pair.map(text)).collect();
        Self { sorted, by_label }
    }
}

/// The line of one frame or the lines of its callees, by its text's index.
struct Part {
    text: u32,
    nodes: Range<usize>,
    count: Option<u64>,
}

struct Writer<'w, 't, 'r> {
    texts: Texts,
    least: u64,
    out: &'w mut dyn FnMut(&[u8]) -> io::Result<()>,
    line: Buffer,
    /// Those of every level that is being written.
    nodes: Vec<Node<'t, 'r>>,
    parts: Vec<Part>,
}

impl Writer<'_, '_, '_> {
    /// Writes the nodes from `start` on, which all follow the line so far, and removes them.
    fn write_level(&mut self, start: usize, depth: usize) -> io::Result<()> {
        let mut next = start;
        while depth == MAX_DEPTH && next < self.nodes.len() {
            self.nodes.extend(self.nodes[next].children());
            next += 1;
        }
        let (first_part, length) = (self.parts.len(), self.line.len());
        self.plan(start, depth == MAX_DEPTH);
        for index in first_part..self.parts.len() {
            let Part { text, ref nodes, count } = self.parts[index];
            self.line.str(&self.texts.sorted[text as usize]);
            if let Some(count) = count {
                (self.out)(self.line.str(" ").decimal(count).str("\n"))?;
            } else {
                let callees = self.nodes.len();
                for node in nodes.clone() {
                    self.nodes.extend(self.nodes[node].children());
                }
                self.write_level(callees, depth + 1)?;
            }
            self.line.truncate(length);
        }
        self.parts.truncate(first_part);
        self.nodes.truncate(start);
        Ok(())
    }

    /// Makes one frame of the nodes that share a text, and sorts the frames' parts.
    fn plan(&mut self, start: usize, is_last: bool) {
        let texts = |node: &Node<'_, '_>| self.texts.by_label[node.label_index()];
        let (first_part, mut end) = (self.parts.len(), start);
        self.nodes[start..].sort_unstable_by_key(texts);
        for namesakes in self.nodes[start..].chunk_by(|a, b| texts(a)[0] == texts(b)[0]) {
            // A function's start is shown only where it would otherwise be drawn as one with another.
            let mut starts = namesakes.iter().map(texts).filter(|[name, start]| name != start);
            let shown =
                usize::from(starts.next().is_some_and(|it| starts.any(|other| other != it)));
            for frame in namesakes.chunk_by(|a, b| texts(a)[shown] == texts(b)[shown]) {
                let (text, nodes) = (texts(&frame[0])[shown], end..end + frame.len());
                end = nodes.end;
                let own = frame.iter().map(Node::weight).fold(0, u64::saturating_add);
                let all = frame.iter().map(Node::inclusive).fold(0, u64::saturating_add);
                let own = if all < self.least && !is_last { all } else { own };
                if own > 0 {
                    self.parts.push(Part { text: text.alone, nodes: 0..0, count: Some(own) });
                }
                if !is_last && (own < all || all == u64::MAX) {
                    self.parts.push(Part { text: text.continued, nodes, count: None });
                }
            }
        }
        self.parts[first_part..].sort_unstable_by_key(|part| part.text);
    }
}

/// The format has no escapes, so whatever would be read as more than a name is changed.
pub(super) fn frame(name: &str) -> String {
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

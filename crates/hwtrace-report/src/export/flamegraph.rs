//! Folded stacks, drawn as an SVG that a browser can zoom and search.

use hwtrace::Query;
use hwtrace_analysis::Event;
use hwtrace_analysis::Weight;
use inferno::flamegraph::{self, Options};

use super::error::ExportError;
use super::folded;
use super::job::{Outcome, Settings, Sink};
use crate::{Note, Printable, notes};

pub(super) fn write(settings: &Settings, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let (recording, (tree, mut remarks)) = (query.recording(), folded::tree(settings, query));
    // Widths in different units cannot share a picture.
    let weights = tree.roots().filter_map(|root| Some((root.event()?, root.inclusive())));
    let (main, others) = Event::choose(recording, weights);
    remarks.notes.extend(notes::counted_only(recording, &main, &others));
    let roots = tree.roots().filter(|root| root.event().is_none_or(|event| main.contains(&event)));
    let roots = Vec::from_iter(roots);
    if roots.is_empty() {
        remarks.notes.insert(0, Note::new("there are no rows to draw"));
        return Err(ExportError::Unsuitable(remarks.notes));
    }
    // The drawing adds the counts up, and only a damaged file has so many.
    let total = roots.iter().map(|root| root.inclusive()).fold(0, u64::saturating_add);
    if total == u64::MAX {
        return Err(ExportError::unsuitable("the samples' periods add up to more than 2^64"));
    }

    let mut options = Options::default();
    if let Some(name) = &settings.name {
        options.title = Printable(name).to_string();
    }
    let has_samples = recording.sample_counts().iter().any(|&count| count > 0);
    let unit = match (settings.weight, &main[..]) {
        _ if tree.is_of_flow() => Some("instructions"),
        (Weight::Latency, _) => Some("cycles"),
        (Weight::Period, [event]) if has_samples => event.name(recording),
        (Weight::Period, [_, _, ..]) => None,
        _ => Some("samples"),
    };
    options.count_name = folded::frame(unit.unwrap_or("events"));
    options.deterministic = true;
    // What is too narrow to be drawn need not be held.
    let (least, mut text) = ((total as f64 * options.min_width / 100.0) as u64, Vec::new());
    folded::lines((&tree, &roots), recording, least, &mut |line| {
        text.extend_from_slice(line);
        Ok(())
    })?;
    drop(tree);
    flamegraph::from_lines(&mut options, String::from_utf8_lossy(&text).lines(), out)?;
    Ok(remarks)
}

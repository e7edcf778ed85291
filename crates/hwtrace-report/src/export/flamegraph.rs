//! Folded stacks, drawn as an SVG that a browser can zoom and search.

use hwtrace::Query;
use inferno::flamegraph::{self, Options};

use super::folded::{Events, Folded};
use super::{Export, ExportError, Outcome, Sink};
use crate::Printable;

pub(super) fn write(export: &Export, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let Folded { stacks, unit, remarks } = Folded::of(export, query, Events::Main);
    if stacks.is_empty() {
        let causes = String::from_iter(remarks.notes.iter().map(|note| format!("; {note}")));
        return Err(ExportError::Unsuitable(format!("there are no rows to draw{causes}")));
    }
    // The drawing adds the counts up, and only a damaged file has so many.
    if stacks.values().try_fold(0u64, |sum, &count| sum.checked_add(count)).is_none() {
        return Err(ExportError::Unsuitable(
            "the samples' periods add up to more than 2^64".to_owned(),
        ));
    }
    let mut options = Options::default();
    if let Some(name) = &export.name {
        options.title = Printable(name).to_string();
    }
    options.count_name = unit;
    options.deterministic = true;
    let lines = Vec::from_iter(stacks.into_iter().map(|(stack, count)| format!("{stack} {count}")));
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)?;
    Ok(remarks)
}

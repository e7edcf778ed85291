//! Folded stacks, drawn as an SVG that a browser can zoom and search.

use hwtrace::Query;
use inferno::flamegraph::{self, Options};

use super::folded::Folded;
use super::{Export, ExportError, Outcome, Sink};
use crate::Printable;

pub(super) fn write(export: &Export, query: &Query<'_>, out: Sink<'_>) -> Outcome {
    let Folded { stacks, unit, remarks } = Folded::of(export, query);
    if stacks.is_empty() {
        return Err(ExportError::Unsuitable("there are no rows to draw".to_owned()));
    }
    let mut options = Options::default();
    if let Some(name) = &export.name {
        options.title = Printable(name).to_string();
    }
    options.count_name = unit.to_owned();
    options.deterministic = true;
    let lines = Vec::from_iter(stacks.into_iter().map(|(stack, count)| format!("{stack} {count}")));
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)?;
    Ok(remarks)
}

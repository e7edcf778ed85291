//! The call tree of PT or ETM, to the function.

use hwtrace::Query;
use hwtrace_analysis::calls::{CallTree, Label, Node};

use super::tables::Tables;
use super::writer::Writer;
use crate::export::job::{Outcome, Sink};
use crate::export::source_lines::SourceLine;
use crate::{Remarks, call_names, notes};

/// Of a deeper stack, only the innermost frame is added to these. A profile grows as the depth squared.
const MAX_CALLERS: usize = 511;

pub(super) fn write<'r>(query: &Query<'r>, out: Sink<'_>) -> Outcome {
    let (recording, tree) = (query.recording(), CallTree::builder().build(query));
    let mut writer = Writer::new(recording, false, out);
    writer.value_type("instructions", "count", true);
    writer.value_type("calls", "count", false);

    let (mut ids, mut outcome) = (vec![None; tree.labels().len()], Ok(()));
    for root in tree.roots() {
        root.for_each_stack(|stack| {
            let (Ok(()), [callers @ .., leaf]) = (&outcome, stack) else { return };
            let id = |node: &Node<'_, 'r>| {
                let add = || location(node.label(), &mut writer.tables);
                *ids[node.label_index()].get_or_insert_with(add)
            };
            let callers = callers.iter().take(MAX_CALLERS).rev();
            let locations = [leaf].into_iter().chain(callers).map(id).collect();
            let values = [leaf.weight(), leaf.count()].into_iter();
            outcome = writer.sample(root.thread_name(), locations, values);
        });
    }
    outcome?;
    writer.finish()?;
    let notes = notes::of_flow(recording, tree.roots().len() == 0, tree.gaps());
    Ok(Remarks { gaps: tree.gaps().clone(), notes })
}

fn location<'r>(label: &Label<'r>, tables: &mut Tables<'r>) -> u64 {
    let function = label.function();
    let symbol = function.link_address().and_then(|start| function.binary()?.symbol(start));
    let line = SourceLine {
        function: call_names::of_label(label).into_owned(),
        raw_name: symbol.map(|symbol| symbol.raw_name()),
        source: function.source(),
    };
    tables.function(function, line)
}

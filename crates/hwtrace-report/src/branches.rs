//! A sample's branch stack, as a history of what ran.

use hwtrace::abi::{Branch, BranchSampleType};
use hwtrace::{Recording, SampleRow};

/// `PERF_BR_SPEC_WRONG_PATH`.
const WRONG_PATH: u16 = 1;
/// Each of these leaves some kinds of branch out, unless `ANY` is set too.
const NARROWING: BranchSampleType = BranchSampleType::ANY_CALL
    .union(BranchSampleType::ANY_RETURN)
    .union(BranchSampleType::IND_CALL)
    .union(BranchSampleType::COND)
    .union(BranchSampleType::IND_JUMP)
    .union(BranchSampleType::CALL)
    .union(BranchSampleType::ABORT_TX);

fn kinds(recording: &Recording<'_>, row: &SampleRow) -> BranchSampleType {
    let event = row.event().and_then(|index| recording.data().events().get(index));
    event.map_or(BranchSampleType::empty(), |event| event.attr.branch_sample_type)
}

/// The taken branches that led to a sample, newest first. A stack of calls is no such history.
pub(crate) fn history<'r>(
    recording: &'r Recording<'_>,
    row: &SampleRow,
) -> impl Iterator<Item = Branch> + use<'r> {
    let is_history = !kinds(recording, row).contains(BranchSampleType::CALL_STACK);
    let stack = is_history.then(|| recording.sample(row)?.branches).flatten().unwrap_or_default();
    // Hardware that has not filled its ring leaves zeros.
    stack.iter().filter(|it| it.ip() | it.target() != 0 && it.speculation() != Some(WRONG_PATH))
}

/// Whether the history has every kind of branch, so that the code between two of them ran straight.
pub(crate) fn is_unbroken(recording: &Recording<'_>, row: &SampleRow) -> bool {
    let kinds = kinds(recording, row);
    kinds.contains(BranchSampleType::ANY) || !kinds.intersects(NARROWING)
}

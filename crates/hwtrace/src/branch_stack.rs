//! A sample's branch stack, without the entries that stand for no branch.

use hwtrace_abi::{Branch, BranchSampleType, CpuMode};

use crate::{Address, Recording, SampleRow};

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

/// A taken branch, from [`Recording::branches`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SampledBranch {
    entry: Branch,
    ip: Address,
    target: Option<Address>,
    run_end: Option<Address>,
    is_frame: bool,
}

impl SampledBranch {
    /// The entry as recorded, with its prediction, cycles and kind.
    pub fn entry(&self) -> Branch {
        self.entry
    }

    /// The branch's address.
    pub fn ip(&self) -> Address {
        self.ip
    }

    /// Where it went, unless that was hidden.
    pub fn target(&self) -> Option<Address> {
        self.target
    }

    /// Whether the stack is one of calls that have not returned, and so no history of what ran.
    pub fn is_frame(&self) -> bool {
        self.is_frame
    }

    /// The next taken branch, if the stack shows that the code ran straight from the target to it.
    pub fn run_end(&self) -> Option<Address> {
        self.run_end
    }
}

impl Recording<'_> {
    /// A sample's branch stack, newest first, if its event recorded one.
    ///
    /// Left out are entries with no source, those of a wrong path, and a repeat of the newest that
    /// cannot have happened, which Intel's cores since Skylake may write.
    pub fn branches(
        &self,
        row: &SampleRow,
    ) -> Option<impl Iterator<Item = SampledBranch> + use<'_>> {
        let (sample, attr) = self.parse_sample(row)?;
        let (stack, kinds, row) = (sample.branches?, attr.branch_sample_type, *row);
        let is_frame = kinds.contains(BranchSampleType::CALL_STACK);
        let is_unbroken =
            !is_frame && (kinds.contains(BranchSampleType::ANY) || !kinds.intersects(NARROWING));
        let address = move |value| (value != 0).then(|| row.address(CpuMode::UNKNOWN, value));
        let entries = || stack.iter().filter(|entry| entry.speculation() != Some(WRONG_PATH));

        let mut ends = entries().map(|entry| (address(entry.ip()), address(entry.target())));
        let is_false_repeat = match (ends.next(), ends.next()) {
            (Some(newest @ (Some(ip), Some(target))), Some(next)) => {
                is_unbroken && newest == next && !self.may_run_straight(target, ip)
            }
            _ => false,
        };
        let mut newer = None;
        Some(entries().skip(is_false_repeat.into()).filter_map(move |entry| {
            let (ip, target) = (address(entry.ip()), address(entry.target()));
            let run_end = std::mem::replace(&mut newer, ip).filter(|_| is_unbroken);
            Some(SampledBranch { entry, ip: ip?, target, run_end: target.and(run_end), is_frame })
        }))
    }

    fn may_run_straight(&self, start: Address, end: Address) -> bool {
        start.value() <= end.value()
            && self.symbol(start).zip(self.symbol(end)).is_none_or(|(one, other)| one == other)
    }
}

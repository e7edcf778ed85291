//! One thread's branches, and the straight runs between them, from PT or ETM.

use hwtrace::pt::BranchKind;
use hwtrace::{Address, BranchRow};

use super::transfer::{Entry, Transfer};

/// How deeply system calls, interrupts and signals may nest.
const MAX_SUSPENDED: usize = 16;
/// In bytes, on any architecture.
const LONGEST_INSTRUCTION: u64 = 15;

type Start = (Address, Entry<Address>);

#[derive(Default)]
pub(super) struct Flow {
    /// Where the present run began.
    start: Option<Start>,
    /// The start of each run that the kernel broke into, and where it did. To an optimiser that is
    /// no branch, so the run goes on afterwards.
    suspended: Vec<(Option<Start>, u64)>,
}

impl Flow {
    #[inline]
    pub(super) fn follow(&mut self, row: &BranchRow, mut add: impl FnMut(Transfer<Address>)) {
        use BranchKind::*;
        let entry = match row.kind() {
            Return => Entry::Return,
            Conditional | Jump | IndirectJump | Call | IndirectCall => Entry::Jump,
            _ => Entry::Outside,
        };
        let start = std::mem::replace(&mut self.start, row.target().map(|it| (it, entry)));
        match (row.kind(), row.ip()) {
            (Conditional | Jump | IndirectJump | Call | IndirectCall | Return, Some(ip)) => {
                if let Some((start, entry)) = start {
                    add(Transfer::Run(start, ip, entry));
                }
                add(row.target().map_or(Transfer::Left(ip), |target| Transfer::Taken(ip, target)));
            }
            (Syscall | SoftwareInterrupt | Interrupt, Some(ip)) => {
                if self.suspended.len() == MAX_SUSPENDED {
                    self.suspended.remove(0);
                }
                self.suspended.push((start, ip.value()));
            }
            _ => self.resume(),
        }
    }

    fn resume(&mut self) {
        let Some(target) = self.start.map(|(start, _)| start.value()) else { return };
        let is_it = |&(_, ip): &(_, u64)| target.wrapping_sub(ip) <= LONGEST_INSTRUCTION;
        if let Some(index) = self.suspended.iter().rposition(is_it) {
            self.start = self.suspended[index].0;
            self.suspended.truncate(index);
        }
    }
}

use hwtrace::{Batch, Branches, Row, Stacks};

use crate::buffer::Buffer;

/// A clone is for another thread, and shares the text that has been made.
pub(super) trait Formatter<'r> {
    /// Gets ready for the rows of a batch.
    fn prefetch(&mut self, batch: &Batch<'_>);
    fn branches(&mut self, branches: &Branches<'_>, out: &mut Buffer);
    fn row(&mut self, row: &Row, stacks: &mut Stacks<'r>, out: &mut Buffer);
}

use std::vec;

use super::piece::{Piece, Source, Worker};
use crate::batch::Columns;
use crate::gap::Gap;
use crate::merge_key::LAST_KEY;
use crate::row::Row;

/// Gaps that are known without decoding, by time and then those that have none.
pub(crate) struct Gaps(pub(crate) vec::IntoIter<Gap>);

impl<'r> Source<'r> for Gaps {
    fn remaining(&self) -> usize {
        self.0.len()
    }

    fn cut(&mut self, _: usize) -> Option<Box<dyn Piece<'r> + 'r>> {
        (self.0.len() > 0).then(|| Box::new(Self(std::mem::take(&mut self.0))) as _)
    }
}

impl<'r> Piece<'r> for Gaps {
    fn first_key(&self) -> u64 {
        0
    }

    fn decode(&mut self, out: &mut Columns<'r>, limit: usize, _: &mut Worker<'_>) -> bool {
        while out.cost() < limit
            && let Some(gap) = self.0.next()
        {
            if gap.time.is_none() {
                out.last_key = LAST_KEY;
            }
            out.push(Row::Gap(gap));
        }
        self.0.len() > 0
    }
}

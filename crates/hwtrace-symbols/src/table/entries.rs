//! A table's entries, and their names once those have been asked for.

use std::sync::OnceLock;

use super::entry::{Entry, Spelling};
use crate::bytes::Bytes;

pub(super) struct Entries {
    /// The files that names point into.
    pub(super) texts: Vec<Bytes>,
    pub(super) list: Vec<Entry>,
    /// One for each entry, filled when its name is first asked for.
    spellings: Vec<OnceLock<Box<Spelling>>>,
}

impl Entries {
    pub(super) fn new(texts: Vec<Bytes>, list: Vec<Entry>) -> Self {
        let spellings = list.iter().map(|_| OnceLock::new()).collect();
        Self { texts, list, spellings }
    }

    pub(super) fn spelling(&self, index: usize) -> &Spelling {
        self.spellings[index].get_or_init(|| Box::new(self.list[index].name.spell(&self.texts)))
    }
}

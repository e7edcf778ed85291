//! A symbol table, whatever format it came from.

mod entry;
mod spans;
mod symbol;

use std::sync::OnceLock;

pub(crate) use entry::{Binding, Entry, Form, Name, is_assembler_label};
pub use symbol::Symbol;

use self::{entry::Spelling, spans::Span};
use crate::{LinkAddress, bytes::Bytes};

/// Which of two overlapping symbols an address belongs to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Overlap {
    Innermost,
    Latest,
}

pub(crate) struct Table {
    /// The files that names point into.
    texts: Vec<Bytes>,
    entries: Vec<Entry>,
    /// One for each entry, filled when its name is first asked for.
    spellings: Vec<OnceLock<Box<Spelling>>>,
    /// Disjoint, and in order of address.
    spans: Vec<Span>,
}

impl Table {
    pub(crate) fn new(texts: Vec<Bytes>, mut entries: Vec<Entry>, overlap: Overlap) -> Self {
        let spans = match overlap {
            Overlap::Innermost => spans::innermost(&mut entries, &texts),
            Overlap::Latest => spans::latest(&entries),
        };
        let spellings = entries.iter().map(|_| OnceLock::new()).collect();
        Self { texts, entries, spellings, spans }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(crate) fn at(&self, LinkAddress(address): LinkAddress) -> Option<Symbol<'_>> {
        let span = self.spans.get(self.spans.partition_point(|span| span.end <= address))?;
        (span.start <= address).then(|| Symbol::new(self, span.entry))
    }

    pub(crate) fn named(&self, name: &str) -> Option<Symbol<'_>> {
        let best = |is_match: &dyn Fn(&Name) -> bool| {
            let matches = self.entries.iter().enumerate().filter(|(_, it)| is_match(&it.name));
            matches.min_by_key(|(_, entry)| entry.binding).map(|(index, _)| index)
        };
        best(&|it| it.is_spelled(name.as_bytes(), &self.texts))
            .or_else(|| best(&|it| it.spell(&self.texts).readable() == name))
            .map(|index| Symbol::new(self, index))
    }

    fn spelling(&self, index: usize) -> &Spelling {
        self.spellings[index].get_or_init(|| Box::new(self.entries[index].name.spell(&self.texts)))
    }
}

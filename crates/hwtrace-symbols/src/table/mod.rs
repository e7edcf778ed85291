//! A symbol table, whatever format it came from.

mod entries;
mod entry;
mod spans;
mod symbol;

pub(crate) use entry::{Binding, Entry, Form, Name, is_assembler_label};
pub use symbol::Symbol;

use self::{entries::Entries, spans::Span, symbol::answers_to};
use crate::{LinkAddress, bytes::Bytes};

/// Which of two overlapping symbols an address belongs to.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Overlap {
    Innermost,
    Latest,
}

pub(crate) struct Table {
    entries: Entries,
    /// Disjoint, and in order of address.
    spans: Vec<Span>,
}

impl Table {
    pub(crate) fn new(texts: Vec<Bytes>, mut entries: Vec<Entry>, overlap: Overlap) -> Self {
        let spans = match overlap {
            Overlap::Innermost => spans::innermost(&mut entries, &texts),
            Overlap::Latest => spans::latest(&entries),
        };
        Self { entries: Entries::new(texts, entries), spans }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.list.is_empty()
    }

    pub(crate) fn at(&self, LinkAddress(address): LinkAddress) -> Option<Symbol<'_>> {
        let span = self.spans.get(self.spans.partition_point(|span| span.end <= address))?;
        (span.start <= address).then(|| Symbol::new(&self.entries, span.entry))
    }

    pub(crate) fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        (0..self.entries.list.len()).map(|index| Symbol::new(&self.entries, index))
    }

    /// The first with the best binding in any of the tables.
    pub(crate) fn named<'a>(tables: &[&'a Self], name: &str) -> Option<Symbol<'a>> {
        let best = |is_match: &dyn Fn(&Name, &[Bytes]) -> bool| {
            let all = tables
                .iter()
                .flat_map(|&it| (0..it.entries.list.len()).map(move |index| (&it.entries, index)));
            all.filter(|&(entries, index)| is_match(&entries.list[index].name, &entries.texts))
                .min_by_key(|&(entries, index)| entries.list[index].binding)
        };
        best(&|it, texts| it.is_spelled(name.as_bytes(), texts))
            .or_else(|| best(&|it, texts| it.spell(texts).readable() == name))
            .map(|(entries, index)| Symbol::new(entries, index))
    }

    /// One for each address, in order. A C++ name needs no list of parameters.
    pub(crate) fn all_named(&self, name: &str, only_code: bool) -> Vec<Symbol<'_>> {
        let is_readable = |it: &Name| answers_to(it.spell(&self.entries.texts).readable(), name);
        // Only in a section of code may a symbol run on.
        let is_wanted = |entry: &Entry| {
            (!only_code || entry.limit > entry.address)
                && (entry.name.is_spelled(name.as_bytes(), &self.entries.texts)
                    || is_readable(&entry.name))
        };
        let wanted = self.entries.list.iter().enumerate().filter(|(_, entry)| is_wanted(entry));
        let mut symbols =
            Vec::from_iter(wanted.map(|(index, _)| Symbol::new(&self.entries, index)));
        symbols.sort_by_key(Symbol::address);
        symbols.dedup_by_key(|symbol| symbol.address());
        symbols
    }
}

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

    pub(crate) fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        (0..self.entries.len()).map(|index| Symbol::new(self, index))
    }

    /// The first with the best binding in any of the tables.
    pub(crate) fn named<'a>(tables: &[&'a Self], name: &str) -> Option<Symbol<'a>> {
        let best = |is_match: &dyn Fn(&Name, &[Bytes]) -> bool| {
            let all =
                tables.iter().flat_map(|&it| (0..it.entries.len()).map(move |index| (it, index)));
            all.filter(|&(table, index)| is_match(&table.entries[index].name, &table.texts))
                .min_by_key(|&(table, index)| table.entries[index].binding)
        };
        best(&|it, texts| it.is_spelled(name.as_bytes(), texts))
            .or_else(|| best(&|it, texts| it.spell(texts).readable() == name))
            .map(|(table, index)| Symbol::new(table, index))
    }

    /// One for each address, in order. A C++ name needs no list of parameters.
    pub(crate) fn all_named(&self, name: &str, only_code: bool) -> Vec<Symbol<'_>> {
        let is_readable = |it: &Name| answers_to(it.spell(&self.texts).readable(), name);
        // Only in a section of code may a symbol run on.
        let is_wanted = |entry: &Entry| {
            (!only_code || entry.limit > entry.address)
                && (entry.name.is_spelled(name.as_bytes(), &self.texts) || is_readable(&entry.name))
        };
        let wanted = self.entries.iter().enumerate().filter(|(_, entry)| is_wanted(entry));
        let mut symbols = Vec::from_iter(wanted.map(|(index, _)| Symbol::new(self, index)));
        symbols.sort_by_key(Symbol::address);
        symbols.dedup_by_key(|symbol| symbol.address());
        symbols
    }

    fn spelling(&self, index: usize) -> &Spelling {
        self.spellings[index].get_or_init(|| Box::new(self.entries[index].name.spell(&self.texts)))
    }
}

/// Whether a demangled name is the wanted one, which may lack the parameters.
fn answers_to(readable: &str, wanted: &str) -> bool {
    let rest = readable.strip_prefix(wanted);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('(') && is_call(rest))
}

/// Whether these parameters end a C++ function's name, and not that of a lambda or clone within it.
fn is_call(parameters: &str) -> bool {
    !parameters.contains(")::") && !parameters.contains("[clone")
}

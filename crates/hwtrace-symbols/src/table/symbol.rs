use std::{
    fmt,
    hash::{Hash, Hasher},
    ptr,
};

use super::{entries::Entries, entry::Binding};
use crate::LinkAddress;

/// A function or variable of a [`Binary`](crate::Binary).
///
/// Two are equal if they are the same entry of the same binary.
#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    entries: &'a Entries,
    index: usize,
}

impl<'a> Symbol<'a> {
    pub(super) fn new(entries: &'a Entries, index: usize) -> Self {
        Self { entries, index }
    }

    /// The name for people: demangled, without Rust's hash, C++'s return type or an ELF version.
    ///
    /// It is worked out once. A malformed name stays as it is, as does one that would take undue
    /// work.
    pub fn name(&self) -> &'a str {
        self.entries.spelling(self.index).readable()
    }

    /// The name as the file has it. Bytes that are not UTF-8 become U+FFFD.
    pub fn raw_name(&self) -> &'a str {
        self.entries.spelling(self.index).raw()
    }

    /// Whether a user means it by this name, raw or demangled. A C++ name needs no parameters.
    pub fn is_named(&self, name: &str) -> bool {
        answers_to(self.name(), name) || self.raw_name() == name
    }

    /// The bytes of that name, less a stub's `@plt`. Unlike the other two, it demangles nothing.
    pub fn name_bytes(&self) -> &'a [u8] {
        self.entries.list[self.index].name.bytes(&self.entries.texts)
    }

    /// Whether other files cannot link to it, as with a `static` function. Its name need not be unique.
    pub fn is_local(&self) -> bool {
        self.entries.list[self.index].binding == Binding::Local
    }

    /// The address of the first byte.
    pub fn address(&self) -> LinkAddress {
        LinkAddress(self.entries.list[self.index].address)
    }

    /// The size in bytes: as stated, or else up to the next symbol or entry in the unwind tables.
    ///
    /// It is `None` only for a mere label, which no address resolves to.
    pub fn size(&self) -> Option<u64> {
        Some(self.entries.list[self.index].size).filter(|&size| size != 0)
    }
}

impl PartialEq for Symbol<'_> {
    fn eq(&self, other: &Self) -> bool {
        ptr::eq(self.entries, other.entries) && self.index == other.index
    }
}

impl Eq for Symbol<'_> {}

impl Hash for Symbol<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (ptr::from_ref(self.entries), self.index).hash(state);
    }
}

impl fmt::Display for Symbol<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl fmt::Debug for Symbol<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Symbol")
            .field("name", &self.name())
            .field("address", &self.address())
            .field("size", &self.size())
            .finish()
    }
}

/// Whether a demangled name is the wanted one, which may lack the parameters.
pub(super) fn answers_to(readable: &str, wanted: &str) -> bool {
    let rest = readable.strip_prefix(wanted);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('(') && is_call(rest))
}

/// Whether these parameters end a C++ function's name, and not that of a lambda or clone within it.
fn is_call(parameters: &str) -> bool {
    !parameters.contains(")::") && !parameters.contains("[clone")
}

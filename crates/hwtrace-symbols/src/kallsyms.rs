//! The kernel's own symbol list: lines of `ADDRESS TYPE NAME [MODULE]`.

use std::{collections::HashMap, ops::Range};

use crate::{
    LinkAddress,
    address::PAGE_SIZE,
    bytes::Bytes,
    error::Cause,
    table::{Binding, Entry, Name, Overlap, Table, is_assembler_label},
    text::{self, hex_number},
};

/// No symbol is this large. A longer gap lies between regions, such as per-CPU data and code.
const MAX_SYMBOL_SIZE: u64 = 16 << 20;
/// Symbols that name the end of a region, and not what follows.
const END_MARKERS: [&[u8]; 3] = [b"_etext", b"_einittext", b"_end"];

/// The kernel proper, a module, or a pseudo-module such as `[bpf]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner(usize);

impl Owner {
    pub(crate) const KERNEL: Self = Self(0);
}

struct Listed {
    address: u64,
    name: Range<usize>,
    owner: Owner,
    letter: u8,
}

/// A parsed file, shared by the kernel and all its modules.
pub(crate) struct Kallsyms {
    text: Bytes,
    /// In order of address.
    symbols: Vec<Listed>,
    modules: HashMap<Vec<u8>, Owner>,
}

impl Kallsyms {
    pub(crate) fn parse(text: Bytes) -> Result<Self, Cause> {
        let (mut symbols, mut modules, mut saw_zero) = (Vec::new(), HashMap::new(), false);
        for mut line in text::lines(&text) {
            let (address, letter, name) = (line.word(), line.word(), line.word_range());
            // Old kernels print a hidden address as a null pointer.
            let address = if address == b"(null)" { Some(0) } else { hex_number(address) };
            let (Some(address), &[letter], false) = (address, letter, name.is_empty()) else {
                continue;
            };
            saw_zero |= address == 0;
            if address == 0 || is_assembler_label(&text[name.clone()]) {
                continue;
            }
            let owner = match line.word() {
                [b'[', module @ .., b']'] => modules.get(module).copied().unwrap_or_else(|| {
                    let owner = Owner(modules.len() + 1);
                    modules.insert(module.to_vec(), owner);
                    owner
                }),
                _ => Owner::KERNEL,
            };
            symbols.push(Listed { address, name, owner, letter });
        }
        if symbols.is_empty() {
            return Err(if saw_zero { Cause::HiddenAddresses } else { Cause::NoKernelSymbols });
        }
        symbols.sort_by_key(|symbol| symbol.address);
        Ok(Self { text, symbols, modules })
    }

    /// The address of a symbol of the kernel proper.
    pub(crate) fn address_of(&self, name: &str) -> Option<LinkAddress> {
        let mut symbols = self.symbols.iter().filter(|symbol| symbol.owner == Owner::KERNEL);
        symbols.find(|it| self.name(it) == name.as_bytes()).map(|it| LinkAddress(it.address))
    }

    /// A module, and the address of its first function.
    pub(crate) fn module(&self, name: &[u8]) -> Option<(Owner, LinkAddress)> {
        let owner = *self.modules.get(name)?;
        let mut symbols = self.symbols.iter().filter(|symbol| symbol.owner == owner);
        let first = symbols.find(|symbol| matches!(symbol.letter, b't' | b'T' | b'w' | b'W'))?;
        Some((owner, LinkAddress(first.address)))
    }

    /// The symbols of one owner, or of all.
    pub(crate) fn table(&self, owner: Option<Owner>) -> Table {
        let mut entries = Vec::new();
        let mut groups = self.symbols.chunk_by(|a, b| a.address == b.address).peekable();
        while let Some(aliases) = groups.next() {
            let next = groups.peek().map(|next| &next[0]);
            let wanted = aliases.iter().filter(|it| owner.is_none_or(|owner| it.owner == owner));
            entries.extend(wanted.map(|symbol| self.entry(symbol, next)));
        }
        Table::new(vec![self.text.clone()], entries, Overlap::Innermost)
    }

    fn entry(&self, symbol: &Listed, next: Option<&Listed>) -> Entry {
        let address = symbol.address;
        // The last symbol of a region has no known end: allow it at least one page.
        let guess = (address - address % PAGE_SIZE).saturating_add(2 * PAGE_SIZE);
        let limit = match next {
            _ if END_MARKERS.contains(&self.name(symbol)) => address,
            Some(next) if next.owner != symbol.owner => guess.min(next.address),
            Some(next) if next.address - address <= MAX_SYMBOL_SIZE => next.address,
            _ => guess,
        };
        let binding = match symbol.letter {
            b'w' | b'W' | b'v' | b'V' => Binding::Weak,
            b'A'..=b'Z' => Binding::Global,
            _ => Binding::Local,
        };
        Entry { address, size: 0, limit, binding, name: Name::plain(symbol.name.clone()) }
    }

    fn name(&self, symbol: &Listed) -> &[u8] {
        &self.text[symbol.name.clone()]
    }
}

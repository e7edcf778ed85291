//! The kernel's own symbol list: lines of `ADDRESS TYPE NAME [MODULE]`.

use std::{collections::HashMap, ops::Range, sync::OnceLock};

use crate::{
    LinkAddress, Symbol,
    address::PAGE_SIZE,
    bytes::Bytes,
    error::Cause,
    table::{Binding, Entry, Name, Overlap, Table, is_assembler_label},
    text::{self, Line, hex_number, hex_u64},
};

/// No symbol is this large. A longer gap lies between regions, such as per-CPU data and code.
const MAX_SYMBOL_SIZE: u64 = 16 << 20;
/// What is copied of a function that no symbol follows closely, as with a module's last.
const MAX_COPIED_SIZE: u64 = 64 << 10;
/// A profile touches few of a kernel's symbols, so tables are made of about this many at a time.
const BLOCK: usize = 64;
/// Symbols that name the end of a region, and not what follows.
const END_MARKERS: [&[u8]; 3] = [b"_etext", b"_einittext", b"_end"];

/// The kernel proper, a module, or a pseudo-module such as `[bpf]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner(u32);

impl Owner {
    pub(crate) const KERNEL: Self = Self(0);
}

struct Listed {
    address: u64,
    name: Range<u32>,
    owner: Owner,
    letter: u8,
}

impl Listed {
    fn name(&self) -> Range<usize> {
        self.name.start as usize..self.name.end as usize
    }
}

/// A parsed file, shared by the kernel and all its modules.
pub(crate) struct Kallsyms {
    text: Bytes,
    /// In order of address.
    symbols: Vec<Listed>,
    modules: HashMap<Vec<u8>, Owner>,
    /// By owner.
    extents: Vec<Extent>,
}

#[derive(Clone, Default)]
struct Extent {
    /// From its first symbol to its last. Those of others may lie between.
    symbols: Range<usize>,
    first_function: Option<LinkAddress>,
}

/// The tables of one owner's symbols, or of all. Each is made when first needed.
pub(crate) struct Blocks {
    owner: Option<Owner>,
    first: usize,
    tables: Vec<OnceLock<Box<Table>>>,
}

impl Kallsyms {
    pub(crate) fn parse(text: Bytes) -> Result<Self, Cause> {
        let (mut modules, mut saw_zero) = (HashMap::new(), false);
        let bytes = &text[..text.len().min(u32::MAX as usize)];
        let mut symbols = Vec::with_capacity(bytes.len() / 40);
        let mut previous = (&[][..], Owner::KERNEL);
        for mut line in text::lines(bytes) {
            let Some((address, letter)) = address_and_letter(&mut line) else { continue };
            let name = line.word_range();
            saw_zero |= address == 0 && !name.is_empty();
            if address == 0 || name.is_empty() || is_assembler_label(&bytes[name.clone()]) {
                continue;
            }
            let owner = match line.word() {
                [] => Owner::KERNEL,
                word if word == previous.0 => previous.1,
                word @ [b'[', module @ .., b']'] => {
                    let next = Owner(modules.len() as u32 + 1);
                    previous = (word, *modules.entry(module.to_vec()).or_insert(next));
                    previous.1
                }
                _ => Owner::KERNEL,
            };
            let name = name.start as u32..name.end as u32;
            symbols.push(Listed { address, name, owner, letter });
        }
        if symbols.is_empty() {
            return Err(if saw_zero { Cause::HiddenAddresses } else { Cause::NoKernelSymbols });
        }
        // The kernel's own come in order, and only the modules' do not.
        if !symbols.is_sorted_by_key(|symbol| symbol.address) {
            symbols.sort_by_key(|symbol| symbol.address);
        }
        let mut extents = vec![Extent::default(); modules.len() + 1];
        for (index, symbol) in symbols.iter().enumerate() {
            let Extent { symbols, first_function } = &mut extents[symbol.owner.0 as usize];
            *symbols = if symbols.end == 0 { index } else { symbols.start }..index + 1;
            if first_function.is_none() && matches!(symbol.letter, b't' | b'T' | b'w' | b'W') {
                *first_function = Some(LinkAddress(symbol.address));
            }
        }
        Ok(Self { text, symbols, modules, extents })
    }

    /// The address of a symbol of the kernel proper.
    pub(crate) fn address_of(&self, name: &str) -> Option<LinkAddress> {
        let mut symbols = self.symbols.iter().filter(|symbol| symbol.owner == Owner::KERNEL);
        symbols.find(|it| self.name(it) == name.as_bytes()).map(|it| LinkAddress(it.address))
    }

    pub(crate) fn text(&self) -> &Bytes {
        &self.text
    }

    /// Where the code lies, in order: the kernel's own, its modules', and what it has generated.
    pub(crate) fn code_ranges(&self) -> Vec<Range<u64>> {
        // What lies outside is the code for booting, whose memory has been given to other uses.
        let start = self.address_of("_stext").or_else(|| self.address_of("_text"));
        let mut ranges =
            Vec::from_iter(start.zip(self.address_of("_etext")).map(|(a, b)| a.0..b.0));
        for (index, symbol) in self.symbols.iter().enumerate() {
            if symbol.owner != Owner::KERNEL && matches!(symbol.letter, b't' | b'T' | b'w' | b'W') {
                let next = self.symbols.get(index + 1).map_or(u64::MAX, |next| next.address);
                let end = next.min(symbol.address.saturating_add(MAX_COPIED_SIZE));
                // A module starts on a page, and perhaps before its first symbol.
                ranges.push(symbol.address - symbol.address % PAGE_SIZE..end);
            }
        }
        ranges.retain(|range| !range.is_empty());
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let is_joined = next.start <= last.end;
            if is_joined {
                last.end = last.end.max(next.end);
            }
            is_joined
        });
        ranges
    }

    /// A module, and the address of its first function.
    pub(crate) fn module(&self, name: &[u8]) -> Option<(Owner, LinkAddress)> {
        let owner = *self.modules.get(name)?;
        Some((owner, self.extents[owner.0 as usize].first_function?))
    }

    pub(crate) fn blocks(&self, owner: Option<Owner>) -> Blocks {
        let all = 0..self.symbols.len();
        let symbols = owner.map_or(all, |it| self.extents[it.0 as usize].symbols.clone());
        let blocks = self.block_of(symbols.start)..=self.block_of(symbols.end.saturating_sub(1));
        Blocks { owner, first: *blocks.start(), tables: blocks.map(|_| OnceLock::new()).collect() }
    }

    /// No symbol reaches past the next, so only the last one at or before an address can hold it.
    pub(crate) fn at<'a>(&self, blocks: &'a Blocks, address: LinkAddress) -> Option<Symbol<'a>> {
        let last = self.symbols.partition_point(|it| it.address <= address.0).checked_sub(1)?;
        self.table(blocks, self.block_of(last))?.at(address)
    }

    pub(crate) fn tables<'a>(&self, blocks: &'a Blocks) -> Vec<&'a Table> {
        (blocks.first..).map_while(|block| self.table(blocks, block)).collect()
    }

    /// Aliases all go to the block of the last of them.
    fn block_of(&self, index: usize) -> usize {
        let address = self.symbols[index].address;
        (index + self.symbols[index..].partition_point(|it| it.address == address) - 1) / BLOCK
    }

    fn table<'a>(&self, blocks: &'a Blocks, block: usize) -> Option<&'a Table> {
        let make = || {
            let start_of = |block: usize| match self.symbols.get(block * BLOCK) {
                Some(first) => self.symbols.partition_point(|it| it.address < first.address),
                None => self.symbols.len(),
            };
            let (mut next, mut entries) = (start_of(block), Vec::new());
            for aliases in
                self.symbols[next..start_of(block + 1)].chunk_by(|a, b| a.address == b.address)
            {
                next += aliases.len();
                let wanted =
                    aliases.iter().filter(|it| blocks.owner.is_none_or(|owner| it.owner == owner));
                entries.extend(wanted.map(|symbol| self.entry(symbol, self.symbols.get(next))));
            }
            Box::new(Table::new(vec![self.text.clone()], entries, Overlap::Innermost))
        };
        Some(blocks.tables.get(block.checked_sub(blocks.first)?)?.get_or_init(make))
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
        Entry { address, size: 0, limit, binding, name: Name::plain(symbol.name()) }
    }

    fn name(&self, symbol: &Listed) -> &[u8] {
        &self.text[symbol.name()]
    }
}

fn address_and_letter(line: &mut Line<'_>) -> Option<(u64, u8)> {
    // As a 64-bit kernel prints them.
    if let Some([digits @ .., b' ', letter, b' ']) = line.peek::<19>()
        && let (Some(address), true) = (hex_u64(digits), letter.is_ascii_graphic())
    {
        line.skip(19);
        return Some((address, *letter));
    }
    let (address, &[letter]) = (line.word(), line.word()) else { return None };
    // Old kernels print a hidden address as a null pointer.
    Some((if address == b"(null)" { 0 } else { hex_number(address)? }, letter))
}

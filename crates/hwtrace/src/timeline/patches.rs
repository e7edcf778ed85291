//! What TEXT_POKE records did to the kernel's code.
//!
//! A poke makes a new state of the kernel's space, but hides no mapping, since names stay as they
//! are. The kernel's states are numbered in time order, so a state has the pokes up to its number.

use std::ops::RangeInclusive;

use hwtrace_abi::TextPoke;
use hwtrace_flow::Block;

use super::spaces::{Space, Spaces};

/// Switching on ftrace for every function pokes about a twentieth of this.
pub(crate) const MAX_POKED_BYTES: usize = 1 << 23;
const PAGE_SIZE: u64 = 4096;

/// A TEXT_POKE record, whose old bytes and then new bytes lie at a position in the [`Pokes`].
#[derive(Clone, Copy, Debug)]
struct Poke {
    address: u64,
    position: u32,
    old_length: u32,
    new_length: u32,
}

impl Poke {
    fn addresses(&self) -> RangeInclusive<u64> {
        let length = u64::from(self.old_length.max(self.new_length));
        self.address..=self.address.saturating_add(length - 1)
    }
}

/// The records, before they have been put in order.
#[derive(Clone, Debug, Default)]
pub(super) struct Pokes {
    pokes: Vec<Poke>,
    bytes: Vec<u8>,
    is_full: bool,
}

impl Pokes {
    /// Keeps a record, and gives its number.
    pub(super) fn push(&mut self, &TextPoke { address, old, new }: &TextPoke<'_>) -> Option<u32> {
        self.is_full |= self.bytes.len() + old.len() + new.len() > MAX_POKED_BYTES;
        if self.is_full || old.is_empty() && new.is_empty() {
            return None;
        }
        let [position, old_length, new_length] =
            [self.bytes.len(), old.len(), new.len()].map(|length| length as u32);
        self.bytes.extend(old.iter().chain(new));
        self.pokes.push(Poke { address, position, old_length, new_length });
        Some(self.pokes.len() as u32 - 1)
    }

    /// `states` has each poke's number and the state that it made.
    pub(super) fn build(self, states: &[(u32, Space)], spaces: &Spaces) -> Patches {
        let apply = |&(number, state): &(u32, Space)| {
            let poke = self.pokes[number as usize];
            Applied { poke, state, mapped: spaces.mapped(state, poke.address) }
        };
        let pokes = Vec::from_iter(states.iter().map(apply));
        let (mut by_byte, mut by_page) = (Vec::new(), Vec::new());
        for (index, Applied { poke, .. }) in (0..).zip(&pokes) {
            by_byte.extend(poke.addresses().map(|address| (address, index)));
            by_page.extend(pages(poke).map(|page| (page, index)));
        }
        by_byte.sort_unstable();
        by_page.sort_unstable();
        Patches { pokes, bytes: self.bytes, by_byte, by_page, is_incomplete: self.is_full }
    }
}

/// The pages whose blocks may reach a poke.
fn pages(poke: &Poke) -> RangeInclusive<u64> {
    let first = poke.address.saturating_sub(Block::MAX_BYTES as u64 - 1);
    first / PAGE_SIZE..=poke.addresses().end() / PAGE_SIZE
}

#[derive(Debug)]
struct Applied {
    poke: Poke,
    /// The state that it made. The one before that is its own too.
    state: Space,
    /// The state that the poked mapping made.
    mapped: Space,
}

#[derive(Debug)]
pub(crate) struct Patches {
    /// In time order.
    pokes: Vec<Applied>,
    bytes: Vec<u8>,
    /// Sorted pairs of an address or a page, and a poke of it.
    by_byte: Vec<(u64, u32)>,
    by_page: Vec<(u64, u32)>,
    pub(crate) is_incomplete: bool,
}

/// What a page holds between one poke of it and the next.
pub(super) struct Version {
    /// A state in which the page was so, and a number that tells it from the poke's other pages.
    pub(super) state: Space,
    pub(super) index: usize,
    pub(super) poked: RangeInclusive<u64>,
}

impl Patches {
    pub(super) fn is_empty(&self) -> bool {
        self.pokes.is_empty()
    }

    /// The version in a state of the page that holds an address, if that page is ever poked.
    ///
    /// `mapped` is the state that the address's mapping made. Pokes before it were of other code.
    pub(super) fn version(&self, address: u64, [mapped, now]: [Space; 2]) -> Option<Version> {
        let page = address / PAGE_SIZE;
        let (&Applied { poke, state: Space(made), .. }, is_done) =
            self.nearest(&self.by_page, page, [mapped, now])?;
        let state = Space(if is_done { made } else { made - 1 });
        Some(Version {
            state,
            index: (page - pages(&poke).start()) as usize,
            poked: poke.addresses(),
        })
    }

    /// The code from an address on, as far as it is in one piece. `unpatched` is its binary's.
    ///
    /// A copy of the kernel may be from any time, so before a poke its old bytes count.
    pub(super) fn code<'a>(
        &'a self,
        address: u64,
        states: [Space; 2],
        unpatched: impl FnOnce() -> Option<&'a [u8]>,
    ) -> Option<&'a [u8]> {
        let Some(position) = self.position(address, states) else {
            let next = self.by_byte.get(self.by_byte.partition_point(|it| it.0 <= address));
            let room = next.map_or(u64::MAX, |next| next.0 - address);
            return unpatched().map(|code| &code[..room.min(code.len() as u64) as usize]);
        };
        let position = position?;
        let goes_on = |&distance: &usize| {
            let next = address.checked_add(distance as u64);
            next.and_then(|next| self.position(next, states)) == Some(Some(position + distance))
        };
        Some(&self.bytes[position..][..1 + (1..Block::MAX_BYTES).take_while(goes_on).count()])
    }

    /// Where a poked byte is kept. There is none before a trampoline is made, or once it is freed.
    fn position(&self, address: u64, states: [Space; 2]) -> Option<Option<usize>> {
        let (Applied { poke, mapped, .. }, is_done) =
            self.nearest(&self.by_byte, address, states)?;
        // What a later mapping held before its first poke says nothing of this one.
        if !is_done && ![*mapped, Space::EMPTY].contains(&states[0]) {
            return None;
        }
        let (start, length) = if is_done {
            (poke.position + poke.old_length, poke.new_length)
        } else {
            (poke.position, poke.old_length)
        };
        let distance = (address - poke.address) as u32;
        Some((distance < length).then_some((start + distance) as usize))
    }

    /// The last poke of a byte or a page between two states, or else the next; and which it is.
    fn nearest(
        &self,
        list: &[(u64, u32)],
        key: u64,
        [Space(mapped), Space(now)]: [Space; 2],
    ) -> Option<(&Applied, bool)> {
        let poke = |entry: &(u64, u32)| &self.pokes[entry.1 as usize];
        let done = list.partition_point(|entry| (entry.0, poke(entry).state.0) <= (key, now));
        let last =
            list[..done].last().filter(|entry| entry.0 == key && poke(entry).state.0 > mapped);
        let next = list.get(done).filter(|entry| entry.0 == key);
        Some((poke(last.or(next)?), last.is_some()))
    }
}

//! Remembers each site's rule, and the compact form that most rules come down to.

use alloc::{boxed::Box, vec};

use hwtrace_regs::Arch;

use crate::{
    AddressSpace, End, abi::Abi, compact::CompactRule, link::LinkRegister, lookup, rule::Rule,
    site::Site, tables::UnwindContext,
};

const COMPACT_RULES: usize = 1 << 14;
const RULES: usize = 1 << 10;
const LINKS: usize = 1 << 12;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(Rust, packed(2))]
struct Key {
    address: u64,
    space: u64,
    is_interrupted: bool,
    /// `None` in a slot that is empty.
    arch: Option<Arch>,
}

impl Key {
    const EMPTY: Self = Self { address: 0, space: 0, is_interrupted: false, arch: None };

    // With plain `#[inline]` on this path, the walk over frames runs 4% more instructions.
    #[inline(always)]
    fn new(site: Site, space: u64, abi: &Abi) -> Self {
        Self {
            address: site.address,
            space,
            is_interrupted: site.is_interrupted,
            arch: Some(abi.arch),
        }
    }

    /// Each table has its own odd multiplier, so that keys that clash in one seldom do in the other.
    #[inline(always)]
    fn slot(self, multiplier: u64, slots: usize) -> usize {
        // The instruction after a call is often sampled too, and has another rule then.
        let salt = self.space.rotate_left(32) ^ u64::from(self.is_interrupted) << 31;
        let mixed = (self.address ^ salt).wrapping_mul(multiplier);
        (mixed >> (64 - slots.ilog2())) as usize
    }
}

#[derive(Clone, Copy)]
#[repr(align(32))]
struct CompactSlot(Key, CompactRule);

/// Tables of a fixed size, in which a new key takes the place of an old one.
pub(crate) struct Cache {
    compact_rules: Box<[CompactSlot; COMPACT_RULES]>,
    rules: Box<[(Key, Result<Rule, End>); RULES]>,
    links: Box<[(Key, LinkRegister); LINKS]>,
    context: UnwindContext,
}

fn filled<T: Clone, const N: usize>(value: T) -> Box<[T; N]> {
    vec![value; N].try_into().unwrap_or_else(|_| unreachable!("the length is N"))
}

impl Cache {
    pub(crate) fn new() -> Self {
        Self {
            compact_rules: filled(CompactSlot(Key::EMPTY, CompactRule::NONE)),
            rules: filled((Key::EMPTY, Err(End::Unmapped))),
            links: filled((Key::EMPTY, LinkRegister::default())),
            context: UnwindContext::new(),
        }
    }

    /// `id` is that of `space`, which is too slow to ask for each frame.
    #[inline(always)]
    pub(crate) fn compact(
        &mut self,
        site: Site,
        space: &dyn AddressSpace,
        id: u64,
        abi: &Abi,
    ) -> &CompactRule {
        let key = Key::new(site, id, abi);
        let slot = key.slot(0x9e37_79b9_7f4a_7c15, COMPACT_RULES);
        if self.compact_rules[slot].0 != key {
            self.fill_compact(slot, site, space, abi);
        }
        &self.compact_rules[slot].1
    }

    #[cold]
    fn fill_compact(&mut self, slot: usize, site: Site, space: &dyn AddressSpace, abi: &Abi) {
        let compact = CompactRule::new(self.rule(site, space, abi), site, abi);
        self.compact_rules[slot] = CompactSlot(Key::new(site, space.id(), abi), compact);
    }

    pub(crate) fn link(&mut self, pc: u64, space: &dyn AddressSpace, abi: &Abi) -> &LinkRegister {
        let key = Key::new(Site { address: pc, is_interrupted: true }, space.id(), abi);
        let slot = &mut self.links[key.slot(0xa076_1d64_78bd_642f, LINKS)];
        if slot.0 != key {
            *slot = (key, LinkRegister::at(pc, space, abi, &mut self.context));
        }
        &slot.1
    }

    /// The place in known code that a return address leads to, whatever signature it bears.
    pub(crate) fn return_site(
        &mut self,
        pointer: u64,
        masks: &[u64],
        space: &dyn AddressSpace,
        abi: &Abi,
    ) -> Option<Site> {
        let mut sites =
            masks.iter().map(|mask| Site { address: pointer & mask, is_interrupted: false });
        sites.find(|&site| self.rule(site, space, abi).err() != Some(End::Unmapped))
    }

    pub(crate) fn rule(
        &mut self,
        site: Site,
        space: &dyn AddressSpace,
        abi: &Abi,
    ) -> Result<&Rule, End> {
        let key = Key::new(site, space.id(), abi);
        let slot = &mut self.rules[key.slot(0xd6e8_feb8_6659_fd93, RULES)];
        if slot.0 != key {
            *slot = (key, lookup::rule(site, space, abi, &mut self.context));
        }
        slot.1.as_ref().map_err(|&end| end)
    }
}

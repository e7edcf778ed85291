//! The quick walk, which follows only the stack pointer, the frame pointer and the return address.
//!
//! Nearly every stack needs no more. On meeting anything else it gives up, and the
//! [general walk](crate::walk) starts over. Where it does answer, the two agree.

use hwtrace_regs::Width;

use crate::{
    ByteOrder, End, Frame,
    abi::{Abi, CFA, Column},
    memory::Stack,
    plan::Site,
    rule::{Kind, Rule, Value},
    walk::{Walk, advances, sampled},
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    /// The return address is on the stack.
    Saved,
    /// The return address is still in the link register.
    Linked,
    Root,
    None,
}

/// A rule whose offsets all count from the stack pointer, or all from the frame pointer.
#[derive(Clone, Copy)]
#[repr(Rust, packed(2))]
pub(crate) struct Shortcut {
    way: Way,
    from_fp: bool,
    sp: i32,
    return_address: i32,
    /// Where the caller's frame pointer is, or [`Self::SAME_FP`].
    fp: i32,
}

impl Shortcut {
    const SAME_FP: i32 = i32::MIN;
    pub(crate) const NONE: Self =
        Self { way: Way::None, from_fp: false, sp: 0, return_address: 0, fp: 0 };

    pub(crate) fn new(rule: Result<&Rule, End>, site: Site, abi: &Abi) -> Self {
        match rule {
            Ok(rule) => Self::of_rule(rule, site, abi).unwrap_or(Self::NONE),
            Err(End::Root) => Self { way: Way::Root, ..Self::NONE },
            Err(_) => Self::NONE,
        }
    }

    fn of_rule(rule: &Rule, site: Site, abi: &Abi) -> Option<Self> {
        let (Kind::Call, Value::Sum(base, cfa), Value::Sum(CFA, sp)) =
            (rule.kind, rule.cfa, rule.sp)
        else {
            return None;
        };
        if base != abi.sp && base != abi.fp || rule.return_column == Some(abi.fp) {
            return None;
        }
        let slot = |value| match value {
            Value::Load(CFA, offset) => cfa.checked_add(offset),
            _ => None,
        };
        let (way, return_address) = match rule.return_address {
            Value::Sum(link, 0) if Some(link) == abi.link && site.is_interrupted => {
                (Way::Linked, 0)
            }
            value => (Way::Saved, slot(value)?),
        };
        let fp = match rule.value_of(abi.fp) {
            Value::Sum(same, 0) if same == abi.fp => Self::SAME_FP,
            value => slot(value).filter(|&slot| slot != Self::SAME_FP)?,
        };
        Some(Self { way, from_fp: base == abi.fp, sp: cfa.checked_add(sp)?, return_address, fp })
    }
}

pub(crate) fn walk(walk: Walk<'_>) -> Option<End> {
    // The usual machine gets a copy of the loop that need not ask how to read a word.
    match (walk.stack.order, walk.stack.width) {
        (ByteOrder::Little, Width::Bits64) => follow::<true>(walk),
        _ => follow::<false>(walk),
    }
}

#[inline(never)]
fn follow<const IS_USUAL: bool>(walk: Walk<'_>) -> Option<End> {
    let Walk { registers, stack, space, abi, cache, frames } = walk;
    let stack = if IS_USUAL {
        Stack { order: ByteOrder::Little, width: Width::Bits64, ..stack }
    } else {
        stack
    };
    let register = |column: Column| sampled(registers, column, abi);
    let (id, pc) = (space.id(), registers.pc()?);
    let (mut sp, mut fp) = (register(abi.sp)?, register(abi.fp)?);
    let address_mask = abi.address_masks(pc | sp)[0];
    let mut site = Site { address: abi.sampled_address(pc), is_interrupted: true };
    loop {
        let step = cache.shortcut(site, space, id, abi);
        frames.push(Frame {
            address: site.address,
            is_return_address: !site.is_interrupted,
            is_guess: false,
        });
        let base = if step.from_fp { fp } else { sp };
        let return_address = match step.way {
            Way::Saved | Way::Linked if !stack.reaches(sp) => return Some(End::CopyEnded),
            Way::Saved => {
                let slot = stack.offset(base, step.return_address);
                match stack.word(slot) {
                    Some(word) => word,
                    // The link register may still have it.
                    None if site.is_interrupted && abi.link.is_some() => return None,
                    None => return (slot >= stack.start).then_some(End::CopyEnded),
                }
            }
            Way::Linked => register(abi.link?)?,
            Way::Root => return Some(End::Root),
            Way::None => return None,
        };
        if step.fp != Shortcut::SAME_FP {
            let slot = stack.offset(base, step.fp);
            match stack.word(slot) {
                Some(word) => fp = word,
                None if site.is_interrupted && slot < stack.start => {}
                None => return None,
            }
        }
        let caller_sp = stack.offset(base, step.sp);
        if !advances(sp, caller_sp, site) || return_address == 0 {
            return None;
        }
        (sp, site) =
            (caller_sp, Site { address: return_address & address_mask, is_interrupted: false });
    }
}

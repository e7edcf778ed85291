//! The fast walk, which follows only the stack pointer, the frame pointer and the return address.
//!
//! Nearly every stack needs no more. On meeting anything else it gives up, and the
//! [general walk](crate::walk) starts over. Where it does answer, the two agree.

use hwtrace_regs::{Endian, Width};

use crate::{
    End, Frame,
    abi::Column,
    compact::{Caller, CompactRule},
    memory::Stack,
    site::Site,
    walk::{Walk, advances, sampled},
};

pub(crate) fn walk(walk: Walk<'_>) -> Option<End> {
    // The usual machine gets a copy of the loop that need not ask how to read a word.
    match (walk.stack.order, walk.stack.width) {
        (Endian::Little, Width::Bits64) => follow::<true>(walk),
        _ => follow::<false>(walk),
    }
}

#[inline(never)]
fn follow<const IS_USUAL: bool>(walk: Walk<'_>) -> Option<End> {
    let Walk { registers, stack, space, abi, cache, frames } = walk;
    let stack = if IS_USUAL {
        Stack { order: Endian::Little, width: Width::Bits64, ..stack }
    } else {
        stack
    };
    let register = |column: Column| sampled(registers, column, abi);
    let (id, pc) = (space.id(), registers.pc()?);
    let (mut sp, mut fp) = (register(abi.sp)?, register(abi.fp)?);
    let address_mask = abi.address_masks(pc | sp)[0];
    let mut site = Site { address: abi.sampled_address(pc), is_interrupted: true };
    loop {
        let step = cache.compact(site, space, id, abi);
        frames.push(Frame {
            address: site.address,
            is_return_address: !site.is_interrupted,
            is_guess: false,
        });
        let base = if step.from_fp { fp } else { sp };
        let return_address = match step.caller {
            Caller::OnStack | Caller::InLinkRegister if !stack.reaches(sp) => {
                return Some(End::CopyEnded);
            }
            Caller::OnStack => {
                let slot = stack.offset(base, step.return_address);
                match stack.word(slot) {
                    Some(word) => word,
                    // The link register may still have it.
                    None if site.is_interrupted && abi.link.is_some() => return None,
                    None => return (slot >= stack.start).then_some(End::CopyEnded),
                }
            }
            Caller::InLinkRegister => register(abi.link?)?,
            Caller::Root => return Some(End::Root),
            Caller::None => return None,
        };
        if step.fp != CompactRule::SAME_FP {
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

//! The compact form of a rule, which is all that the [fast walk](crate::fast) reads.

use crate::{
    End,
    abi::{Abi, CFA},
    rule::{Kind, Rule, Value},
    site::Site,
};

/// Where the caller is found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    /// The return address is on the stack.
    OnStack,
    /// The return address is still in the link register.
    InLinkRegister,
    Root,
    None,
}

/// A rule whose offsets all count from the stack pointer, or all from the frame pointer.
#[derive(Clone, Copy)]
#[repr(Rust, packed(2))]
pub(crate) struct CompactRule {
    pub(crate) caller: Caller,
    pub(crate) from_fp: bool,
    pub(crate) sp: i32,
    pub(crate) return_address: i32,
    /// Where the caller's frame pointer is, or [`Self::SAME_FP`].
    pub(crate) fp: i32,
}

impl CompactRule {
    pub(crate) const SAME_FP: i32 = i32::MIN;
    pub(crate) const NONE: Self =
        Self { caller: Caller::None, from_fp: false, sp: 0, return_address: 0, fp: 0 };

    pub(crate) fn new(rule: Result<&Rule, End>, site: Site, abi: &Abi) -> Self {
        match rule {
            Ok(rule) => Self::of_rule(rule, site, abi).unwrap_or(Self::NONE),
            Err(End::Root) => Self { caller: Caller::Root, ..Self::NONE },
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
        let (caller, return_address) = match rule.return_address {
            Value::Sum(link, 0) if Some(link) == abi.link && site.is_interrupted => {
                (Caller::InLinkRegister, 0)
            }
            value => (Caller::OnStack, slot(value)?),
        };
        let fp = match rule.value_of(abi.fp) {
            Value::Sum(same, 0) if same == abi.fp => Self::SAME_FP,
            value => slot(value).filter(|&slot| slot != Self::SAME_FP)?,
        };
        Some(Self { caller, from_fp: base == abi.fp, sp: cfa.checked_add(sp)?, return_address, fp })
    }
}

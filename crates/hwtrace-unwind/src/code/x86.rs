//! The few x86 instructions at which a function's frame pointer is not yet, or no longer, its own.

use crate::{
    Module,
    abi::{Abi, CFA},
    rule::{Kind, Rule, Value},
    site::Site,
};

const PUSH_BP: u8 = 0x55;

pub(super) fn rule(module: &Module<'_>, site: Site, abi: &Abi) -> Option<Rule> {
    let code = module.bytes_at(site.address).filter(|_| site.is_interrupted)?;
    let follows_push =
        || matches!(module.bytes_at(site.address.wrapping_sub(1)), Some([PUSH_BP, ..]));
    let words = match without_endbr(code) {
        // ret, and a PLT stub's jump
        [0xc3 | 0xc2, ..] | [0xf3, 0xc3, ..] | [0xff, 0x25, ..] | [0xf2, 0xff, 0x25, ..] => 1,
        [PUSH_BP, rest @ ..] if copies_sp_to_bp(rest) => 1,
        _ if copies_sp_to_bp(code) && follows_push() => 2,
        _ => return None,
    };
    let mut rule = Rule::new(
        Kind::Call,
        Value::Sum(abi.sp, words * abi.word()),
        Value::Load(CFA, -abi.word()),
    );
    rule.keeps_others = true;
    Some(rule)
}

fn without_endbr(code: &[u8]) -> &[u8] {
    match code {
        [0xf3, 0x0f, 0x1e, 0xfa | 0xfb, rest @ ..] => rest,
        _ => code,
    }
}

fn copies_sp_to_bp(code: &[u8]) -> bool {
    matches!(code.strip_prefix(&[0x48]).unwrap_or(code), [0x89, 0xe5, ..] | [0x8b, 0xec, ..])
}

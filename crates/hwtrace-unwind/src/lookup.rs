//! Chooses the source of the rule for an address.

use hwtrace_regs::Arch;

use crate::{
    AddressSpace, Code, End, Module,
    abi::{A32_FP, Abi, CFA},
    code,
    rule::{Kind, Rule, Value},
    signal,
    site::Site,
    tables::{UnwindContext, exidx, go},
};

/// How far from a program's entry point the calls of its start-up code lie.
const START_UP_BYTES: u64 = 96;

pub(crate) fn rule(
    site: Site,
    space: &dyn AddressSpace,
    abi: &Abi,
    context: &mut UnwindContext,
) -> Result<Rule, End> {
    let reason = match space.code(site.inside()).ok_or(End::Unmapped)? {
        Code::Module { module, .. } if module.arch != abi.arch => return Err(End::BadTables),
        Code::Module { module, bias } => {
            let site = Site { address: site.address.wrapping_sub(bias), ..site };
            match rule_in_module(module, site, abi, context) {
                Err(reason @ (End::NoTables | End::BadTables)) => reason,
                known => return known,
            }
        }
        Code::Generated => End::NoTables,
        Code::Missing | Code::MissingVdso => End::MissingBinary,
    };
    by_frame_pointer(abi, reason).ok_or(reason)
}

fn rule_in_module(
    module: &Module<'_>,
    site: Site,
    abi: &Abi,
    context: &mut UnwindContext,
) -> Result<Rule, End> {
    if let Some(rule) = signal::rule_at(module, site, abi) {
        return Ok(rule);
    }
    // Unlike Go's DWARF, this table tells where the runtime changes stacks.
    if let Some(frame) = module.go_frames.as_ref().and_then(|look_up| look_up(site.inside())) {
        return go::rule(frame, abi);
    }
    let mut reason = End::NoTables;
    for table in &module.frame_tables {
        match table.rule(site.inside(), abi, context) {
            Err(End::NoTables) => {}
            Err(End::BadTables) => reason = End::BadTables,
            known => return known,
        }
    }
    // This address may also be the start of another function, whose tables have had their say.
    if let Some(rule) = signal::rule_in_system_call(module, site, abi) {
        return Ok(rule);
    }
    let indexed = match abi.arch {
        Arch::Arm => exidx::rule(module, site.inside(), abi),
        _ => Err(End::NoTables),
    };
    // Arm's tables are wrong in prologues and epilogues, where only an interrupted function can be.
    if indexed.is_ok() && !site.is_interrupted {
        return indexed;
    }
    if let Some(rule) = code::rule(module, site, abi) {
        return Ok(rule);
    }
    match indexed {
        Err(_) if is_start_up_code(module, site, abi, context) => Err(End::Root),
        Err(End::NoTables) => Err(reason),
        indexed => indexed,
    }
}

/// Whether a site that no table describes is in a program's start-up code. If a table describes
/// that code, then it has told how far the code goes.
fn is_start_up_code(
    module: &Module<'_>,
    site: Site,
    abi: &Abi,
    context: &mut UnwindContext,
) -> bool {
    let Some(entry) = module.entry.map(|entry| entry & !1) else { return false };
    let mut rules = module.frame_tables.iter().map(|table| table.rule(entry, abi, context));
    site.inside().wrapping_sub(entry) < START_UP_BYTES
        && rules.all(|rule| matches!(rule, Err(End::NoTables | End::BadTables)))
}

fn by_frame_pointer(abi: &Abi, reason: End) -> Option<Rule> {
    let (kind, word) = (Kind::Guess(reason), abi.word());
    // A record is the caller's frame pointer and then the return address.
    let record_below = |fp, end| {
        Rule::new(kind, Value::Sum(fp, end), Value::Load(CFA, -word))
            .restoring([(fp, Value::Load(CFA, -2 * word))])
    };
    let back_chain = |link| Rule::new(kind, Value::Load(abi.sp, 0), Value::Load(CFA, link));
    Some(match abi.arch {
        Arch::X86 | Arch::X86_64 | Arch::Aarch64 => record_below(abi.fp, 2 * word),
        Arch::Arm => record_below(A32_FP, 2 * word),
        Arch::Riscv32 | Arch::Riscv64 | Arch::LoongArch64 => record_below(abi.fp, 0),
        Arch::PowerPc => back_chain(4),
        Arch::PowerPc64 => back_chain(16),
        _ => return None,
    })
}

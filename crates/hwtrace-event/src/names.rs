//! The events that have the same name on every machine.

use hwtrace_abi::{Attr, PmuType};

// In each table, the position is the kernel's number.
const HARDWARE: [&[&str]; 10] = [
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];
const SOFTWARE: [&[&str]; 12] = [
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
    &["bpf-output"],
    &["cgroup-switches"],
];
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const ACCESSES: [&[&str]; 3] =
    [&["loads", "load"], &["stores", "store"], &["prefetches", "prefetch"]];

/// The hardware, software, cache or raw event with this name.
pub(crate) fn generic(name: &str) -> Option<Attr> {
    let of = |pmu, config: Option<u64>| Some(Attr::new(pmu, config?));
    of(PmuType::HARDWARE, number(&HARDWARE, name))
        .or_else(|| of(PmuType::SOFTWARE, number(&SOFTWARE, name)))
        .or_else(|| of(PmuType::HW_CACHE, cache(name)))
        .or_else(|| of(PmuType::RAW, raw(name)))
}

fn number(table: &[&[&str]], name: &str) -> Option<u64> {
    (0..).zip(table).find_map(|(number, names)| names.contains(&name).then_some(number))
}

/// Names such as `LLC-loads` and `dTLB-store-misses`.
fn cache(name: &str) -> Option<u64> {
    let (name, misses) = name.strip_suffix("-misses").map_or((name, 0), |name| (name, 1));
    let (cache, access) = name.rsplit_once('-')?;
    let cache = CACHES.iter().position(|known| known.eq_ignore_ascii_case(cache))?;
    Some(cache as u64 | number(&ACCESSES, access)? << 8 | misses << 16)
}

/// Names such as `r1a8`.
fn raw(name: &str) -> Option<u64> {
    crate::files::parse_hex(name.strip_prefix('r')?)
}

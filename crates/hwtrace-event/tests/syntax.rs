//! perf's event syntax, against a temporary tree.

#![cfg(target_os = "linux")]

mod common;

use common::Tree;
use hwtrace_abi::{Attr, AttrFlags, PmuType};
use hwtrace_event::{Error, ErrorKind, Spec};

fn machine() -> Tree {
    let spe = [
        ("format/ts_enable", "config:0"),
        ("format/jitter", "config:16"),
        ("format/min_latency", "config2:0-11"),
    ];
    let core = [
        ("type", "4"),
        ("format/event", "config:0-7"),
        ("format/umask", "config:8-15"),
        ("events/refill", "event=0x3,umask=0x1"),
        ("events/open", "event=0x4,umask=?"),
    ];
    Tree::new(&[("kernel/tracing/events/sched/sched_switch/id", "316")])
        .pmu("arm_spe_0", &[("type", "8"), ("cpumask", "0-3")])
        .pmu("arm_spe_0", &spe)
        .pmu("arm_spe_1", &[("type", "9"), ("cpumask", "4-7")])
        .pmu("arm_spe_1", &spe)
        .pmu("cpu", &core)
}

fn parse(list: &str) -> Result<Vec<Spec>, Error> {
    Spec::parse_list(list, &machine().sysfs())
}

fn one(text: &str) -> Spec {
    let [spec] = parse(text).unwrap().try_into().unwrap();
    spec
}

#[test]
fn names_give_the_kernels_numbers() {
    for (name, pmu, config) in [
        ("cycles", PmuType::HARDWARE, 0),
        ("branch-misses", PmuType::HARDWARE, 5),
        ("ref-cycles", PmuType::HARDWARE, 9),
        ("cpu-clock", PmuType::SOFTWARE, 0),
        ("cs", PmuType::SOFTWARE, 3),
        ("dummy", PmuType::SOFTWARE, 9),
        ("L1-dcache-loads", PmuType::HW_CACHE, 0),
        ("dTLB-store-misses", PmuType::HW_CACHE, 0x1_01_03),
        ("branch-load-misses", PmuType::HW_CACHE, 0x1_00_05),
        ("r1a8", PmuType::RAW, 0x1a8),
        ("sched:sched_switch", PmuType::TRACEPOINT, 316),
        ("refill", PmuType::RAW, 0x103),
        ("cpu/refill/", PmuType::RAW, 0x103),
        ("cpu/umask=2,refill/", PmuType::RAW, 0x203),
        ("cpu/open,umask=7/", PmuType::RAW, 0x704),
        ("cpu/config=0xffff,event=1/", PmuType::RAW, 0xff01),
    ] {
        let spec = one(name);
        assert_eq!((spec.name(), spec.attr()), (name, &Attr::new(pmu, config)));
    }
}

#[test]
fn a_family_gives_one_event_for_each_pmu() {
    let specs = parse("arm_spe/ts_enable=1,min_latency=40/u").unwrap();
    assert_eq!(specs.len(), 2);
    for (spec, (number, cpus)) in specs.iter().zip([(0, "0-3"), (1, "4-7")]) {
        assert_eq!(spec.name(), format!("arm_spe_{number}/ts_enable=1,min_latency=40/u"));
        assert_eq!(spec.cpus().unwrap().to_string(), cpus);
        let attr = spec.attr();
        assert_eq!((attr.pmu, attr.config, attr.config2), (PmuType(8 + number), 1, 40));
    }
}

#[test]
fn a_hybrid_machine_counts_on_both_kinds_of_core() {
    let tree = Tree::new(&[]).pmu("cpu_core", &[("type", "4")]).pmu("cpu_atom", &[("type", "10")]);
    let specs = Spec::parse_list("instructions:u,cpu-clock", &tree.sysfs()).unwrap();
    assert!(specs.iter().map(|spec| (spec.name(), spec.attr().config)).eq([
        ("cpu_atom/instructions/u", 10 << 32 | 1),
        ("cpu_core/instructions/u", 4 << 32 | 1),
        ("cpu-clock", 0),
    ]));
    let again = Spec::parse_list(specs[0].name(), &tree.sysfs()).unwrap();
    assert_eq!(again[0].attr(), specs[0].attr());
}

#[test]
fn each_kind_of_arm_core_gets_the_generic_events() {
    let core = |kind, cpus| [("type", kind), ("cpus", cpus), ("events/cpu_cycles", "event=0x0011")];
    let tree = Tree::new(&[])
        .pmu("armv8_cortex_a55", &core("8", "0-3"))
        .pmu("armv8_cortex_a76", &core("9", "4-5"))
        .pmu("arm_dsu_0", &[("type", "7"), ("cpumask", "0")]);
    let specs = Spec::parse_list("cycles,branch-misses", &tree.sysfs()).unwrap();
    let found =
        specs.iter().map(|it| (it.attr().pmu.0, it.attr().config, it.cpus().unwrap().len()));
    assert!(found.eq([(8, 0x11, 4), (9, 0x11, 2), (0, 8 << 32 | 5, 4), (0, 9 << 32 | 5, 2)]));
    assert_eq!(specs[1].name(), "armv8_cortex_a76/cycles/");
}

#[test]
fn a_sample_can_read_counters_and_ask_for_all_the_precision_that_there_is() {
    let reads = |spec: &Spec| spec.attr().sample_type == hwtrace_event::abi::SampleType::READ;
    assert!(reads(&one("{cycles}:S")) && !reads(&one("cycles:P")));
    assert!(
        one("cycles:uP").wants_highest_precision() && !one("cycles:p").wants_highest_precision()
    );
}

#[test]
fn modifiers_exclude_the_rest() {
    let (user, kernel, hv) =
        (AttrFlags::EXCLUDE_USER, AttrFlags::EXCLUDE_KERNEL, AttrFlags::EXCLUDE_HV);
    for (text, flags, precise_ip, is_privilege) in [
        ("cycles:u", kernel | hv, 0, true),
        ("cycles:kh", user, 0, true),
        ("cycles:ukh", AttrFlags::empty(), 0, true),
        ("cpu//:k", user | hv, 0, true),
        ("sched:sched_switch:k", user | hv, 0, true),
        ("{cycles:u}:k", hv, 0, true),
        ("cycles:G", AttrFlags::EXCLUDE_HOST, 0, false),
        ("cycles:pp", AttrFlags::EXCLUDE_GUEST, 2, false),
        ("cycles:pGH", AttrFlags::empty(), 1, false),
    ] {
        let spec = one(text);
        let found = (spec.attr().flags, spec.attr().precise_ip, spec.has_privilege_modifiers());
        assert_eq!(found, (flags, precise_ip, is_privilege), "{text}");
    }
}

#[test]
fn lists_split_outside_terms_groups_and_quotes() {
    let specs = parse("cs, {cycles,cpu/event=1,name='a,b/c'/}:u,{dummy},faults").unwrap();
    assert!(specs.iter().map(|spec| (spec.name(), spec.group())).eq([
        ("cs", None),
        ("cycles", Some(0)),
        ("a,b/c", Some(0)),
        ("dummy", Some(1)),
        ("faults", None),
    ]));
}

#[test]
fn every_event_has_the_common_terms() {
    let spec = one("cpu-clock/freq=99,config1=1,config2=2,config3=3,config4=0x4,@sink/");
    let attr = spec.attr();
    assert_eq!([attr.config1, attr.config2, attr.config3, attr.config4], [1, 2, 3, 4]);
    assert_eq!((attr.sample_period, attr.flags, spec.has_rate()), (99, AttrFlags::FREQ, true));
    assert_eq!(spec.driver_terms(), ["sink"]);
    assert_eq!(one("cs/freq=1,period=5/").attr().flags, AttrFlags::empty());
    assert!(!one("cs").has_rate());
}

#[test]
fn defaults_yield_to_the_user() {
    for (terms, config) in [("", 1), ("jitter", 0x1_0001), ("ts_enable=0", 0), ("config=2", 2)] {
        let mut spec = one(&format!("arm_spe_0/{terms}/"));
        spec.set_default("ts_enable", 1).unwrap();
        spec.set_default("absent", 1).unwrap();
        assert_eq!((spec.attr().config, spec.is_set("ts_enable")), (config, config & 1 == 0));
    }
}

#[test]
fn a_list_may_come_from_a_file_with_its_line_end() {
    assert_eq!(one(" cs:u\r\n").name(), "cs:u");
}

#[test]
fn mistakes_are_explained() {
    use ErrorKind::{Invalid, NoSuchPmu, Syntax};
    for (text, kind, words) in [
        ("arm_spe/tz/", Syntax, "no term `tz`; it knows: jitter, min_latency, ts_enable, period"),
        ("arm_spe/min_latency=4096/", Invalid, "the most that it holds is 4095"),
        ("arm_spe/jitter=yes/", Syntax, "`jitter` needs a number"),
        ("cs/config=0x10000000000000000/", Syntax, "of 64 bits"),
        ("cs/period/", Syntax, "`period` needs a number"),
        ("cs/period=0/", Invalid, "no samples"),
        ("cpu/open/", Syntax, "needs `umask=`"),
        ("intel_pt//", NoSuchPmu, "no PMU `intel_pt`"),
        ("arm_spe", Syntax, "`arm_spe//`"),
        ("cyclez:u", Syntax, "unknown"),
        ("sched:nothing", Syntax, "no tracepoint sched:nothing"),
        ("cycles:x", Syntax, "`x` is none of the modifiers"),
        ("cycles:pppp", Syntax, "more than three"),
        ("arm_spe/jitter", Syntax, "closing `/`"),
        ("{cs", Syntax, "closing `}`"),
        ("cs}", Syntax, "closes no group"),
        ("{cs,{cs}}", Syntax, "inside another"),
        ("cs,", Syntax, "no name"),
        ("", Syntax, "no name"),
        ("c\ns", Syntax, "`c\\ns`"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{text}: {error:?}");
    }
}

#[test]
fn any_short_text_gives_events_or_one_line() {
    let pieces = ["cs", "cpu", "/", ",", "{", "}", ":", "'", "=", "é"];
    let (machine, count) = (machine(), pieces.len());
    for number in 0..count.pow(4) {
        let text: String = (0..4).map(|place| pieces[number / count.pow(place) % count]).collect();
        match Spec::parse_list(&text, &machine.sysfs()) {
            Ok(specs) => assert!(!specs.is_empty(), "{text}"),
            Err(error) => assert_eq!(error.to_string().lines().count(), 1, "{text}"),
        }
    }
}

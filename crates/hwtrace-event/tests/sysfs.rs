//! CPUs and PMUs in a temporary tree.

#![cfg(target_os = "linux")]

mod common;

use common::Tree;
use hwtrace_abi::{Attr, Cpu, PmuType};
use hwtrace_event::{CpuList, ErrorKind, Pmu};

const MIDR: &str = "devices/system/cpu/cpu0/regs/identification/midr_el1";

#[test]
fn cpu_lists_parse_and_print() {
    let list: CpuList = "8,0-2,2,10-11\n".parse().unwrap();
    assert_eq!(*list, [0, 1, 2, 8, 10, 11].map(Cpu));
    assert_eq!(list.to_string(), "0-2,8,10-11");
    assert_eq!(list.intersection(&"2-10".parse().unwrap()).to_string(), "2,8,10");
    assert!("".parse::<CpuList>().unwrap().is_empty());
    for text in ["3-1", "a", "1,,2", "-1", "1-", "0-4000000000"] {
        assert_eq!(text.parse::<CpuList>().unwrap_err().kind(), ErrorKind::Syntax, "{text}");
    }
}

#[test]
fn cpus_are_described() {
    let tree = Tree::new(&[("devices/system/cpu/online", "0,2"), (MIDR, "0x00000000413fd0c1")]);
    let sysfs = tree.sysfs();
    assert_eq!(*sysfs.online_cpus().unwrap(), [Cpu(0), Cpu(2)]);
    assert_eq!([Cpu(0), Cpu(2)].map(|cpu| sysfs.midr(cpu)), [Some(0x413f_d0c1), None]);
    assert!(sysfs.present_cpus().unwrap_err().to_string().contains("cpu/present"));
}

#[test]
fn a_pmu_is_described() {
    let files = [
        ("type", "9"),
        ("cpus", "4-7"),
        ("format/event", "config:0-7,32-35"),
        ("format/newer", "config9:0"),
        ("caps/min_interval", "256"),
        ("caps/periods", "249"),
        ("events/tsc", "event=0x1"),
        ("events/tsc.unit", "ticks"),
    ];
    let tree = Tree::new(&[]).pmu("core", &files);
    let pmu = tree.sysfs().find_pmus("core").unwrap().remove(0);
    assert_eq!((pmu.kind(), pmu.cpus().unwrap().to_string()), (PmuType(9), "4-7".into()));
    assert_eq!(
        (pmu.number("caps/min_interval"), pmu.hex("caps/periods")),
        (Some(256), Some(0x249))
    );
    assert_eq!(pmu.number("caps/absent"), None);
    assert_eq!(pmu.caps()[1], ("periods".into(), "249".into()));
    assert_eq!((pmu.aliases(), pmu.alias("tsc")), (vec!["tsc".into()], Some("event=0x1".into())));

    let mut attr = Attr::new(pmu.kind(), 0xffff);
    pmu.set(&mut attr, "event", 0xabc).unwrap();
    assert_eq!((attr.config, pmu.get(&attr, "event")), (0xa_0000_ffbc, Some(0xabc)));
    assert_eq!(pmu.set(&mut attr, "event", 0x1000).unwrap_err().kind(), ErrorKind::Invalid);
    assert!(pmu.set(&mut attr, "newer", 1).unwrap_err().to_string().ends_with("it knows: event"));
}

#[test]
fn a_family_is_found_in_order() {
    let names = ["x_10", "x_2", "x_ray", "y", "y_0"];
    let tree = names.iter().fold(Tree::new(&[]), |tree, name| tree.pmu(name, &[("type", "9")]));
    let found = |name| tree.sysfs().find_pmus(name).unwrap();
    assert!(found("x").iter().map(Pmu::name).eq(["x_2", "x_10"]));
    assert!(found("x_2").iter().map(Pmu::name).eq(["x_2"]));
    assert!(found("y").iter().map(Pmu::name).eq(["y"]));
    assert_eq!(tree.sysfs().pmus().len(), names.len());
}

#[test]
fn a_missing_pmu_is_explained() {
    let tree = Tree::new(&[("devices/system/cpu/online", "0")]);
    let says = |tree: &Tree, name, words| {
        let error = tree.sysfs().find_pmus(name).unwrap_err();
        assert!(
            error.kind() == ErrorKind::NoSuchPmu && error.to_string().contains(words),
            "{error}"
        );
    };
    says(&tree, "arm_spe", "mount sysfs");
    let tree = tree.pmu("software", &[("type", "1")]);
    says(&tree, "intel_pt", "virtual machines");
    says(&tree, "softwar", "it has software");
    says(&tree, "arm_spe", "feature of arm64");
    tree.write(MIDR, "0x413fd0c1");
    says(&tree, "arm_spe", "modprobe arm_spe_pmu");
    tree.write("bus/platform/drivers/arm_spe_pmu/uevent", "");
    says(&tree, "arm_spe_0", "found no SPE");
    tree.write("devices/system/cpu/vulnerabilities/meltdown", "Mitigation: PTI");
    says(&tree, "arm_spe", "isolation; boot with kpti=off");
}

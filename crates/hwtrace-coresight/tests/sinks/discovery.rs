use hwtrace_abi::Cpu;
use hwtrace_coresight::{Device, ErrorKind, Role, SinkId, Topology};

use crate::tree::*;

fn reaching(topology: &Topology, sink: &str) -> Option<String> {
    topology.cpus_reaching(topology.sink(sink).unwrap()).map(|cpus| cpus.to_string())
}

#[test]
fn devices_have_their_roles_addresses_and_ids() {
    let topology = Tree::modern().topology();
    let facts = |name| {
        let device = topology.devices().iter().find(|device| device.name() == name).unwrap();
        (device.role(), device.address(), device.id())
    };
    assert_eq!(facts("etm1"), (Role::Tracer(Cpu(1)), Some(0x2214_0000), None));
    assert_eq!(facts("stm0"), (Role::Source, Some(0x2010_0000), None));
    assert_eq!(facts("funnel0"), (Role::Link, None, None));
    assert_eq!(facts("cti_cpu0"), (Role::Helper, Some(0x2202_0000), None));
    assert_eq!(facts("tmc_etr0"), (Role::Sink, Some(0x8_2007_0000), Some(SinkId(0xa650_9eae))));
    assert_eq!(facts("tmc_etr1"), (Role::Sink, None, Some(SinkId(7))));
    let sinks: Vec<_> = topology.sinks().map(Device::name).collect();
    assert_eq!(sinks, ["tmc_etf0", "tmc_etr0", "tmc_etr1"]);
}

#[test]
fn paths_lead_through_links_and_other_sinks_and_survive_a_loop() {
    let tree = Tree::modern();
    let topology = tree.connect("tpiu0", &["replicator0"]).topology();
    let found = ["tmc_etf0", "tmc_etr0", "tmc_etr1"].map(|sink| reaching(&topology, sink).unwrap());
    assert_eq!(found, ["0-1", "0-2", ""]);
}

#[test]
fn a_sink_answers_to_each_form_of_name() {
    let topology = Tree::modern().topology();
    for name in ["tmc_etr0", "820070000.etr", "0x820070000", "0X820070000", "0000000820070000"] {
        assert_eq!(topology.sink(name).unwrap().name(), "tmc_etr0");
    }
    assert_eq!(topology.sink("ARMHC501:00").unwrap().name(), "tmc_etr1");
    assert_eq!(topology.sink_with_id(SinkId(7)).unwrap().name(), "tmc_etr1");
}

#[test]
fn a_wrong_name_lists_the_sinks() {
    let topology = Tree::modern().topology();
    let sinks = "sinks are tmc_etf0 (20010000.etf, at 0x20010000), \
                 tmc_etr0 (820070000.etr, at 0x820070000), tmc_etr1 (ARMHC501:00)";
    for name in ["tmc_etr2", "0x20070000", "", "../tmc_etr0"] {
        assert_fails(topology.sink(name), ErrorKind::NoSuchSink, sinks);
    }
    assert_fails(topology.sink("etm0"), ErrorKind::NoSuchSink, "`etm0` is not a sink");
    assert_fails(topology.sink("tpiu0"), ErrorKind::NoSuchSink, "cannot use the sink `tpiu0`");
    assert_fails(topology.sink_with_id(SinkId(8)), ErrorKind::NoSuchSink, "the id 0x8");
}

#[test]
fn each_trbe_serves_its_own_cpu_and_has_no_address() {
    let tree = Tree::new();
    for cpu in [2, 10] {
        tree.tracer(cpu, &format!("ete-{cpu}"), &format!("ete{cpu}"));
        tree.device("trbe", &format!("trbe{cpu}"), "sink").id(&format!("trbe{cpu}"), "0x1");
    }
    let topology = tree.topology();
    let sinks: Vec<_> = topology.sinks().map(|sink| (sink.role(), sink.address())).collect();
    assert_eq!(sinks, [2, 10].map(|cpu| (Role::CpuSink(Cpu(cpu)), None)));
    assert_eq!(reaching(&topology, "trbe10").unwrap(), "10");
    assert_fails(topology.sink("trbe"), ErrorKind::NoSuchSink, "`trbe` names 2 devices");
}

#[test]
fn an_old_kernel_shows_addresses_and_no_paths() {
    let topology = Tree::old().topology();
    let sinks: Vec<_> = topology.sinks().map(Device::to_string).collect();
    assert_eq!(sinks, ["20010000.etf (at 0x20010000)", "20070000.etr (at 0x20070000)"]);
    assert_eq!(reaching(&topology, "0x20070000"), None);
    assert_eq!(topology.cpus().to_string(), "0-1");
}

#[test]
fn a_machine_without_devices_says_so() {
    assert_fails(Topology::discover(&Tree::new().sysfs()), ErrorKind::NoDevices, "no CoreSight");
    let tree = Tree::new();
    let check = |tree: &Tree| tree.topology().check(None, THREAD);
    assert_fails(check(tree.tracer(0, "etm", "etm0")), ErrorKind::NoDevices, "coresight-tmc");
    let tree = Tree::new();
    tree.device("etr", "tmc_etr0", "sink");
    assert_fails(check(&tree), ErrorKind::NoDevices, "coresight-etm4x");
}

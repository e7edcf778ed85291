use std::fs::{self, File};

use hwtrace_abi::Attr;
use hwtrace_coresight::{Error, ErrorKind, Route, Selection};
use hwtrace_event::Target;

use crate::tree::*;

const OLD_SINK: &str = "20070000.etr";

fn select(tree: &Tree, sink: &str, targets: &[Target]) -> Result<Selection, Error> {
    tree.topology().select(sink, targets, &mut Attr::default())
}

/// Like an event on an old kernel, this file answers the ioctl with ENOTTY.
fn attach(selection: &mut Selection) -> Result<Route, Error> {
    selection.attach(File::open("/dev/null").unwrap())
}

fn is_enabled(tree: &Tree, sink: &str) -> bool {
    tree.topology().sink(sink).unwrap().is_enabled()
}

#[test]
fn an_id_goes_into_the_low_half_of_config2_and_sysfs_is_left_alone() {
    let (tree, mut attr) = (Tree::modern(), Attr::default());
    attr.config2 = 0x1111_2222_3333_4444;
    let mut selection = tree.topology().select("820070000.etr", &cpus(0..3), &mut attr).unwrap();
    assert_eq!(attr.config2, 0x1111_2222_a650_9eae);
    assert_eq!(selection.route(), Some(Route::SinkId));
    assert_eq!(attach(&mut selection), Ok(Route::SinkId));
    assert!(!is_enabled(&tree, "tmc_etr0"));
}

#[test]
fn a_cpu_needs_a_path_and_a_thread_needs_one_cpu_that_has() {
    let tree = Tree::modern();
    let expected = "no path from CPU 2 to tmc_etf0 (20010000.etf, at 0x20010000); choose tmc_etr0, \
                    or trace only CPUs 0-1";
    assert_fails(select(&tree, "tmc_etf0", &cpus(0..3)), ErrorKind::NoPath, expected);
    assert_fails(select(&tree, "tmc_etr0", &cpus(2..5)), ErrorKind::NoPath, "tracer on CPUs 3-4");
    assert_fails(select(&tree, "tmc_etr1", THREAD), ErrorKind::NoPath, "from any CPU");
    assert_eq!(select(&tree, "tmc_etf0", THREAD).unwrap().cpus().to_string(), "0-1");
    assert_eq!(select(&tree, "tmc_etf0", &cpus([1])).unwrap().cpus().to_string(), "1");
    assert_eq!(tree.topology().check(None, THREAD).unwrap().to_string(), "0-2");
}

#[test]
fn a_sink_is_in_use_once_an_enabled_source_leads_to_it() {
    let tree = Tree::modern();
    tree.set("tmc_etr0", "enable_sink", "1").set("tmc_etf0", "enable_sink", "1");
    assert!(select(&tree, "tmc_etr0", THREAD).is_ok());
    tree.set("stm0", "enable_source", "1");
    assert_fails(select(&tree, "tmc_etr0", THREAD), ErrorKind::InUse, "stm0/enable_source");
    tree.set("etm2", "enable_source", "1");
    assert!(select(&tree, "tmc_etf0", THREAD).is_ok());
    assert_fails(tree.topology().check(None, THREAD), ErrorKind::InUse, "the tracer of CPU 2");
}

#[test]
fn cpus_that_share_a_sink_need_trace_ids() {
    let tree = Tree::new();
    tree.device("etr", "tmc_etr0", "sink").id("tmc_etr0", "0x1");
    for cpu in 0..112 {
        let name = format!("ete{cpu}");
        tree.tracer(cpu, &name, &name).connect(&name, &["tmc_etr0"]);
    }
    let to_etr = |targets: &[Target]| select(&tree, "tmc_etr0", targets);
    assert!(to_etr(&cpus(1..112)).is_ok());
    assert_fails(to_etr(THREAD), ErrorKind::TooManyCpus, "112 CPUs cannot share 111 trace ids");

    tree.write("../proc/sys/kernel/osrelease", "6.1.0-18-arm64");
    assert!(to_etr(&cpus(0..48)).is_ok());
    assert_fails(to_etr(&cpus(47..50)), ErrorKind::TooManyCpus, "leave out CPUs 48-49");

    tree.device("trbe", "trbe48", "sink").id("trbe48", "0x2");
    assert!(tree.topology().check(None, &cpus(47..49)).is_ok());
}

#[test]
fn enable_sink_is_set_for_each_thread_and_put_back() {
    for (before, is_dropped) in [("0", false), ("0", true), ("1", false), ("1", true)] {
        let (tree, mut attr) = (Tree::old(), Attr::default());
        tree.set(OLD_SINK, "enable_sink", before);
        let mut selection = tree.topology().select("0x20070000", THREAD, &mut attr).unwrap();
        assert_eq!((selection.route(), attr.config2), (None, 0));
        for _thread in 0..2 {
            assert_eq!(attach(&mut selection), Ok(Route::EnableSink));
            assert!(is_enabled(&tree, OLD_SINK));
            // As the kernel does when the AUX ring is mapped.
            tree.set(OLD_SINK, "enable_sink", "0");
        }
        attach(&mut selection).unwrap();
        tree.set(OLD_SINK, "enable_sink", if before == "0" { "1" } else { "0" });
        if is_dropped {
            drop(selection)
        } else {
            selection.finish().unwrap()
        }
        assert_eq!(is_enabled(&tree, OLD_SINK), before == "1");
    }
}

#[test]
fn enable_sink_is_refused_where_the_trace_might_go_elsewhere() {
    let tree = Tree::old();
    let attached = |targets: &[Target]| attach(&mut select(&tree, OLD_SINK, targets).unwrap());
    assert_fails(attached(&cpus(0..2)), ErrorKind::PerThreadOnly, "CPUs 0-1; trace per thread");
    assert_fails(tree.topology().check(None, THREAD), ErrorKind::NoSuchSink, "no default sink");
    tree.set("20030000.tpiu", "enable_sink", "1");
    assert_fails(attached(THREAD), ErrorKind::InUse, "20030000.tpiu/enable_sink");
    assert!(!is_enabled(&tree, OLD_SINK));
}

#[test]
fn a_file_that_cannot_be_written_is_named() {
    let tree = Tree::old();
    let mut selection = select(&tree, OLD_SINK, THREAD).unwrap();
    let file = tree.sysfs().root().join("devices/platform/20070000.etr/20070000.etr/enable_sink");
    fs::remove_file(file).unwrap();
    assert_fails(attach(&mut selection), ErrorKind::Refused, "20070000.etr/enable_sink");
}

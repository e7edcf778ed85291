use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use hwtrace_abi::Cpu;
use hwtrace_coresight::{Error, ErrorKind, Topology};
use hwtrace_event::{Sysfs, Target};
use tempfile::TempDir;

const PMU: &str = "bus/event_source/devices/cs_etm";
pub(crate) const THREAD: &[Target] = &[Target::ThisThread];

/// A machine's `/sys`, and the `/proc` beside it.
pub(crate) struct Tree(TempDir);

impl Tree {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// CPUs 0 and 1 reach `tmc_etf0`. Through it they reach `tmc_etr0`, as CPU 2 does directly.
    pub(crate) fn modern() -> Self {
        let tree = Self::new();
        for (cpu, next) in [(0, "funnel0"), (1, "funnel0"), (2, "replicator0")] {
            tree.tracer(cpu, &format!("22{cpu}40000.etm"), &format!("etm{cpu}"));
            tree.connect(&format!("etm{cpu}"), &[next]);
        }
        tree.device("funnel", "funnel0", "link").connect("funnel0", &["tmc_etf0"]);
        tree.device("20010000.etf", "tmc_etf0", "linksink").connect("tmc_etf0", &["replicator0"]);
        tree.device("replicator", "replicator0", "link");
        tree.connect("replicator0", &["tmc_etr0", "tpiu0"]);
        tree.device("820070000.etr", "tmc_etr0", "sink").device("20030000.tpiu", "tpiu0", "sink");
        tree.device("ARMHC501:00", "tmc_etr1", "sink").device("20100000.stm", "stm0", "source");
        tree.connect("stm0", &["replicator0"]).device("22020000.cti", "cti_cpu0", "helper");
        tree.set("cti_cpu0", "cpu", "0");
        tree.id("tmc_etf0", "0x6b75010d")
            .id("tmc_etr0", "0x00000000a6509eae")
            .id("tmc_etr1", "0x7");
        tree
    }

    /// As in Linux 4: devices bear their parents' names, and show no ids or connections.
    pub(crate) fn old() -> Self {
        let tree = Self::new();
        tree.tracer(0, "22040000.etm", "22040000.etm").tracer(1, "22140000.etm", "22140000.etm");
        for (name, kind) in
            [("20010000.etf", "linksink"), ("20030000.tpiu", "sink"), ("20070000.etr", "sink")]
        {
            tree.device(name, name, kind);
        }
        tree
    }

    pub(crate) fn topology(&self) -> Topology {
        Topology::discover(&self.sysfs()).unwrap()
    }

    pub(crate) fn sysfs(&self) -> Sysfs {
        Sysfs::at(self.0.path().join("sys"))
    }

    /// A parent whose name starts with an address is an amba device.
    pub(crate) fn device(&self, parent: &str, name: &str, kind: &str) -> &Self {
        let directory = format!("devices/platform/{parent}");
        self.write(&format!("{directory}/{name}/uevent"), &format!("DEVTYPE={kind}"));
        self.link(
            &format!("bus/coresight/devices/{name}"),
            &format!("../../../{directory}/{name}"),
        );
        if let Some((address, _)) = parent.split_once('.') {
            let line = format!("\t{address:0>16}\t{address:0>16}\t0000000000000200");
            self.write(&format!("{directory}/resource"), &line);
        }
        match kind {
            "sink" | "linksink" => self.set(name, "enable_sink", "0"),
            "source" => self.set(name, "enable_source", "0"),
            _ => self,
        }
    }

    pub(crate) fn tracer(&self, cpu: u32, parent: &str, name: &str) -> &Self {
        self.link(&format!("{PMU}/cpu{cpu}"), &format!("../platform/{parent}/{name}"));
        self.device(parent, name, "source")
    }

    pub(crate) fn connect(&self, name: &str, outputs: &[&str]) -> &Self {
        for (port, output) in outputs.iter().enumerate() {
            let link = format!("bus/coresight/devices/{name}/connections/out:{port}");
            self.link(&link, &format!("../../../parent/{output}"));
        }
        self
    }

    pub(crate) fn id(&self, sink: &str, id: &str) -> &Self {
        self.write(&format!("{PMU}/sinks/{sink}"), id)
    }

    pub(crate) fn set(&self, device: &str, file: &str, text: &str) -> &Self {
        self.write(&format!("bus/coresight/devices/{device}/{file}"), text)
    }

    pub(crate) fn write(&self, path: &str, text: &str) -> &Self {
        fs::write(self.place(path), format!("{text}\n")).unwrap();
        self
    }

    fn link(&self, path: &str, target: &str) {
        symlink(target, self.place(path)).unwrap();
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.sysfs().root().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}

pub(crate) fn cpus(numbers: impl IntoIterator<Item = u32>) -> Vec<Target> {
    numbers.into_iter().map(|cpu| Target::Cpu(Cpu(cpu))).collect()
}

#[track_caller]
pub(crate) fn assert_fails<T>(outcome: Result<T, Error>, kind: ErrorKind, phrase: &str) {
    let Err(error) = outcome else { panic!("it succeeded") };
    assert!(error.kind() == kind && error.to_string().contains(phrase), "{error:?}");
}

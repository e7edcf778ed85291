use std::collections::{BTreeMap, BTreeSet};

use hwtrace_abi::Cpu;
use hwtrace_event::{CpuList, Sysfs};

use crate::device::{DEVICES, PMU, file_names, link_name, parse_hex, text};
use crate::{Device, Error, ErrorKind, Role, SinkId};

/// The first Linux that hands out trace ids. Before it, a CPU's id follows from its number.
const FIRST_WITH_FREE_IDS: [u32; 2] = [6, 3];

/// A machine's CoreSight devices, and how they are connected.
///
/// ```no_run
/// use hwtrace_coresight::Topology;
/// use hwtrace_coresight::event::Sysfs;
///
/// for sink in Topology::discover(&Sysfs::new())?.sinks() {
///     println!("{sink}");
/// }
/// # Ok::<(), hwtrace_coresight::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Topology {
    devices: Vec<Device>,
    /// Whether the PMU has `sinks/`.
    pub(crate) has_sink_ids: bool,
    pub(crate) has_fixed_trace_ids: bool,
}

impl Topology {
    /// Reads the devices of this machine, or of a copy of some machine's sysfs. It changes nothing.
    pub fn discover(sysfs: &Sysfs) -> Result<Self, Error> {
        let (bus, pmu) = (sysfs.root().join(DEVICES), sysfs.root().join(PMU));
        let traced: BTreeMap<String, Cpu> = file_names(&pmu)
            .iter()
            .filter_map(|link| {
                Some((link_name(&pmu.join(link))?, link.strip_prefix("cpu")?.parse().ok()?))
            })
            .collect();
        let load = |name: String| {
            let cpu = traced.get(&name).copied();
            Device::load(sysfs, name, cpu)
        };
        let devices: Vec<_> = file_names(&bus).into_iter().map(load).collect();
        if devices.is_empty() {
            let message = format!(
                "{} has no CoreSight devices; they need Arm hardware whose firmware describes \
                 them, which virtual machines hide, and drivers such as coresight-etm4x and \
                 coresight-tmc",
                bus.display()
            );
            return Err(Error::new(ErrorKind::NoDevices, message));
        }
        let has_sink_ids = pmu.join("sinks").is_dir();
        let is_old = release(sysfs).is_some_and(|release| release < FIRST_WITH_FREE_IDS);
        Ok(Self { devices, has_sink_ids, has_fixed_trace_ids: is_old || !has_sink_ids })
    }

    /// Every device, by name.
    pub fn devices(&self) -> &[Device] {
        &self.devices
    }

    /// The sinks that perf events can use. A port such as a TPIU is none.
    pub fn sinks(&self) -> impl Iterator<Item = &Device> {
        self.devices.iter().filter(|device| {
            if self.has_sink_ids {
                device.id().is_some()
            } else {
                device.is_sink() && !device.name().contains("tpiu")
            }
        })
    }

    /// The CPUs that have a tracer.
    pub fn cpus(&self) -> CpuList {
        self.tracers().map(|(cpu, _)| cpu).collect()
    }

    /// A CPU's tracer.
    pub fn tracer(&self, cpu: Cpu) -> Option<&Device> {
        self.tracers().find(|tracer| tracer.0 == cpu).map(|(_, tracer)| tracer)
    }

    /// The CPUs whose trace can reach a sink. Older kernels do not show that.
    pub fn cpus_reaching(&self, sink: &Device) -> Option<CpuList> {
        if let Role::CpuSink(cpu) = sink.role() {
            return Some(self.tracer(cpu).map(|_| cpu).into_iter().collect());
        }
        let upstream = self.upstream(sink)?;
        let tracers = self.tracers().filter(|(_, tracer)| upstream.contains(tracer.name()));
        Some(tracers.map(|(cpu, _)| cpu).collect())
    }

    /// The sink with a name such as `tmc_etr0` or `20070000.etr`, or an address such as `0x20070000`.
    pub fn sink(&self, name: &str) -> Result<&Device, Error> {
        let address = parse_hex(&name.to_ascii_lowercase());
        let find = |is_meant: &dyn Fn(&Device) -> bool| {
            Vec::from_iter(self.devices.iter().filter(|device| is_meant(device)))
        };
        let mut found = find(&|device| device.name() == name);
        if found.is_empty() {
            found = find(&|device| device.hardware_name() == Some(name));
        }
        if found.is_empty() && address.is_some() {
            found = find(&|device| device.address() == address);
        }
        let name = name.escape_debug();
        let problem = match found[..] {
            [] => format!("there is no sink `{name}`"),
            [sink] if self.sinks().any(|usable| usable == sink) => return Ok(sink),
            [sink] if sink.is_sink() => format!("perf events cannot use the sink `{name}`"),
            [_] => format!("`{name}` is not a sink"),
            _ => format!("`{name}` names {} devices", found.len()),
        };
        Err(self.no_such_sink(&problem))
    }

    /// The sink with this id. The kernel would take its default sink for an unknown one.
    pub fn sink_with_id(&self, id: SinkId) -> Result<&Device, Error> {
        let sink = self.sinks().find(|sink| sink.id() == Some(id));
        sink.ok_or_else(|| self.no_such_sink(&format!("no sink has the id {id}")))
    }

    fn no_such_sink(&self, problem: &str) -> Error {
        let sinks: Vec<_> = self.sinks().map(Device::to_string).collect();
        let known = if sinks.is_empty() { "none".to_owned() } else { sinks.join(", ") };
        Error::new(ErrorKind::NoSuchSink, format!("{problem}; this machine's sinks are {known}"))
    }

    fn tracers(&self) -> impl Iterator<Item = (Cpu, &Device)> {
        self.devices.iter().filter_map(|device| match device.role() {
            Role::Tracer(cpu) => Some((cpu, device)),
            _ => None,
        })
    }

    /// The names of all the devices that lead to one, if the kernel shows connections.
    pub(crate) fn upstream<'a>(&'a self, device: &'a Device) -> Option<BTreeSet<&'a str>> {
        self.devices.iter().find_map(Device::outputs)?;
        let (mut found, mut unvisited) = (BTreeSet::new(), vec![device.name()]);
        while let Some(name) = unvisited.pop() {
            let feeds = |it: &&Device| it.outputs().unwrap_or_default().iter().any(|to| to == name);
            let feeders = self.devices.iter().filter(feeds).map(Device::name);
            unvisited.extend(feeders.filter(|&feeder| found.insert(feeder)));
        }
        Some(found)
    }
}

/// The kernel's major and minor version, from the `/proc` that lies beside this sysfs.
fn release(sysfs: &Sysfs) -> Option<[u32; 2]> {
    let release = text(sysfs.root().join("../proc/sys/kernel/osrelease"))?;
    let mut numbers = release.split(['.', '-']).map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??])
}

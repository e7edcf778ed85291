use std::path::{Path, PathBuf};
use std::{fmt, fs};

use hwtrace_abi::Cpu;
use hwtrace_event::Sysfs;

pub(crate) const DEVICES: &str = "bus/coresight/devices";
pub(crate) const PMU: &str = "bus/event_source/devices/cs_etm";
const AMBA: &str = "bus/amba/devices";

/// The number by which an event's attr names a sink. It holds only for the kernel that gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SinkId(pub u32);

impl fmt::Display for SinkId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// What a [`Device`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Role {
    /// It traces a CPU: an ETM, a PTM or an ETE.
    Tracer(Cpu),
    /// It makes some other trace, as an STM does.
    Source,
    /// It passes trace on: a funnel or a replicator.
    Link,
    /// It takes the trace that reaches it. An ETF may pass it on instead.
    Sink,
    /// It takes the trace of one CPU, to which it needs no connection: a TRBE.
    CpuSink(Cpu),
    /// It serves another device, as a CTI or a CATU does.
    Helper,
}

/// One component on the CoreSight bus.
///
/// It prints with all its names, as in `tmc_etr0 (20070000.etr, at 0x20070000)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    name: String,
    path: PathBuf,
    role: Role,
    hardware_name: Option<String>,
    address: Option<u64>,
    id: Option<SinkId>,
    outputs: Option<Vec<String>>,
}

impl Device {
    /// `traced` is the CPU whose link in the PMU's directory leads here.
    pub(crate) fn load(sysfs: &Sysfs, name: String, traced: Option<Cpu>) -> Self {
        let (root, path) = (sysfs.root(), sysfs.root().join(DEVICES).join(&name));
        let parent = parent(root, &path, &name);
        let resource = parent.as_ref().and_then(|parent| text(parent.join("resource")));
        let id = text(root.join(PMU).join("sinks").join(&name));
        let id = id.and_then(|id| parse_hex(&id)?.try_into().ok()).map(SinkId);
        let connections = path.join("connections");
        let outputs = connections.is_dir().then(|| {
            let ports = file_names(&connections).into_iter().filter(|it| it.starts_with("out:"));
            ports.filter_map(|port| link_name(&connections.join(port))).collect()
        });
        Self {
            role: role(&path, &name, traced, id),
            hardware_name: parent.as_deref().and_then(last_name),
            address: resource.and_then(|line| parse_hex(line.split_whitespace().next()?)),
            name,
            path,
            id,
            outputs,
        }
    }

    /// Its name on the CoreSight bus, such as `tmc_etr0`. The number may change with each boot.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it does.
    pub fn role(&self) -> Role {
        self.role
    }

    /// Whether it can take trace.
    pub fn is_sink(&self) -> bool {
        matches!(self.role, Role::Sink | Role::CpuSink(_))
    }

    /// The firmware's name for it, such as `20070000.etr`. Older kernels have no other.
    pub fn hardware_name(&self) -> Option<&str> {
        self.hardware_name.as_deref()
    }

    /// Where its registers start. Only amba devices tell, which TRBEs and most ACPI devices are not.
    pub fn address(&self) -> Option<u64> {
        self.address
    }

    /// Its id, if it is a sink that perf events can use and the kernel gives ids.
    pub fn id(&self) -> Option<SinkId> {
        self.id
    }

    /// The names of the devices that it feeds. Older kernels do not show them.
    pub fn outputs(&self) -> Option<&[String]> {
        self.outputs.as_deref()
    }

    /// The number in a file such as `trcidr/trcidr0`, which is hexadecimal.
    pub fn register(&self, file: &str) -> Option<u64> {
        parse_hex(&text(self.file(file))?)
    }

    /// Whether sysfs has switched it on now, as a source or as a sink. Perf events do not show.
    pub fn is_enabled(&self) -> bool {
        let switch = if self.is_sink() { "enable_sink" } else { "enable_source" };
        self.register(switch).is_some_and(|value| value != 0)
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let other_name = self.hardware_name.clone().filter(|name| *name != self.name);
        let address = self.address.map(|address| format!("at {address:#x}"));
        match &other_name.into_iter().chain(address).collect::<Vec<_>>()[..] {
            [] => f.write_str(&self.name),
            details => write!(f, "{} ({})", self.name, details.join(", ")),
        }
    }
}

/// The device of the amba or platform bus that this one lies in.
fn parent(root: &Path, path: &Path, name: &str) -> Option<PathBuf> {
    if path.is_symlink() {
        return Some(fs::canonicalize(path).ok()?.parent()?.to_owned());
    }
    // A copy of sysfs may have followed the links.
    let amba = root.join(AMBA);
    let is_parent = |other: &String| other == name || amba.join(other).join(name).exists();
    file_names(&amba).into_iter().find(is_parent).map(|other| amba.join(other))
}

fn role(path: &Path, name: &str, traced: Option<Cpu>, id: Option<SinkId>) -> Role {
    let uevent = text(path.join("uevent")).unwrap_or_default();
    let kind = uevent.lines().find_map(|line| line.strip_prefix("DEVTYPE="));
    let has = |file| path.join(file).exists();
    if matches!(kind, Some("sink" | "linksink")) || id.is_some() || has("enable_sink") {
        let cpu = name.strip_prefix("trbe").and_then(|number| number.parse().ok());
        return cpu.map_or(Role::Sink, Role::CpuSink);
    }
    match (traced.or_else(|| text(path.join("cpu"))?.parse().ok()), kind) {
        (_, Some("link")) => Role::Link,
        (_, Some("helper" | "ect")) => Role::Helper,
        (Some(cpu), _) => Role::Tracer(cpu),
        _ if kind == Some("source") || has("enable_source") => Role::Source,
        _ => Role::Link,
    }
}

pub(crate) fn text(path: PathBuf) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

pub(crate) fn parse_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

/// The names in a directory, with `x2` before `x10`. One that is missing has none.
pub(crate) fn file_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| last_name(&entry.path())).collect();
    names.sort_by_cached_key(|name| {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        (stem.to_owned(), name.len(), name.clone())
    });
    names
}

/// The name of what a symbolic link leads to.
pub(crate) fn link_name(link: &Path) -> Option<String> {
    last_name(&fs::read_link(link).ok()?)
}

fn last_name(path: &Path) -> Option<String> {
    Some(path.file_name()?.to_str()?.to_owned())
}

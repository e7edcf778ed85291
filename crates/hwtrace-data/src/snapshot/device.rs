//! A snapshot's cores and tracers.

use std::path::{Path, PathBuf};

use hwtrace_abi::Cpu;

use super::ini::{Ini, Section, size_of_file};
use crate::{Tracer, TracerKind};

/// What TRCDEVARCH is in the first version of ETE, for a device file that leaves it out.
const ETE_DEVARCH: u64 = 0x4770_5a13;
/// Packets cannot be read without these.
const NEEDED: [&str; 3] = ["TRCCONFIGR", "TRCIDR0", "TRCIDR2"];

/// A part of a file that holds a copy of a core's memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MemoryDump {
    /// The file as the snapshot names it.
    pub name: String,
    /// Where it is.
    pub path: PathBuf,
    /// The address of the first byte.
    pub address: u64,
    /// That byte's offset in the file.
    pub offset: u64,
    /// How many bytes there are. Without it, they go on to the file's end.
    pub length: Option<u64>,
}

/// The path of a file that a snapshot names, which may have been made on Windows.
pub(super) fn member(directory: &Path, name: &str) -> PathBuf {
    directory.join(name.replace('\\', "/"))
}

pub(super) fn checked(device: Ini) -> Result<Ini, String> {
    device.value("device", "name")?;
    match &*device.value("device", "class")?.to_ascii_lowercase() {
        "core" | "trace_source" | "memory_space" => Ok(device),
        class => Err(format!("{}: the class {class:?} is not known", device.path.display())),
    }
}

/// The number that ends a core's name.
pub(super) fn cpu_number(name: &str) -> Option<Cpu> {
    name.rsplit(|it: char| !it.is_ascii_digit()).next()?.parse().ok().map(Cpu)
}

pub(super) fn dumps(
    directory: &Path,
    core: &Ini,
) -> impl Iterator<Item = Result<MemoryDump, String>> {
    let is_dump = |section: &&Section| section.name.to_ascii_lowercase().starts_with("dump");
    core.sections.iter().filter(is_dump).map(move |section| {
        let lacks = |key| format!("{}: has no `{key}` in [{}]", core.path.display(), section.name);
        let number = |key| section.get(key).map(|text| core.number(key, text)).transpose();
        let name = section.get("file").ok_or_else(|| lacks("file"))?;
        let path = member(directory, name);
        size_of_file(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        Ok(MemoryDump {
            name: name.to_owned(),
            path,
            address: number("address")?.ok_or_else(|| lacks("address"))?,
            offset: number("offset")?.unwrap_or(0),
            length: number("length")?,
        })
    })
}

pub(super) fn tracer(device: &Ini, cpu: Cpu) -> Result<Tracer, String> {
    let (name, kind) = (device.value("device", "name")?, device.value("device", "type")?);
    let kind = match kind.to_ascii_uppercase() {
        it if it.starts_with("ETM4") => TracerKind::ETM4,
        it if it.starts_with("ETE") => TracerKind::ETE,
        _ => return Err(format!("{name} writes {kind} trace, and only ETMv4 and ETE are decoded")),
    };
    let value = |&register: &&str| {
        // A name may be followed by a note in brackets, such as the register's number.
        let is_it = |key: &str| {
            key.split('(').next().is_some_and(|it| it.trim().eq_ignore_ascii_case(register))
        };
        match device.entries("regs").iter().find(|entry| is_it(&entry.0)) {
            Some((_, text)) => device.number(register, text),
            None if NEEDED.contains(&register) => device.value("regs", register).map(|_| 0),
            None => Ok(if register == "TRCDEVARCH" { ETE_DEVARCH } else { 0 }),
        }
    };
    Ok(Tracer::new(cpu, kind, kind.register_names().iter().map(value).collect::<Result<_, _>>()?))
}

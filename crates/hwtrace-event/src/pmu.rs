use std::path::{Path, PathBuf};

use hwtrace_abi::{Attr, PmuType};

use crate::files::{file_names, parse_hex, parse_number, read_text};
use crate::{CpuList, Error, ErrorKind, Term};

/// The endings of files in `events/` that describe an alias, and are none themselves.
const ALIAS_DETAILS: [&str; 4] = [".scale", ".unit", ".per-pkg", ".snapshot"];

/// A source of events, as [`Sysfs`](crate::Sysfs) describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pmu {
    name: String,
    path: PathBuf,
    kind: PmuType,
    cpus: Option<CpuList>,
    terms: Vec<Term>,
}

impl Pmu {
    pub(crate) fn load(devices: &Path, name: &str) -> Option<Self> {
        let path = devices.join(name);
        let kind = PmuType(read_text(path.join("type"))?.parse().ok()?);
        let cpus = ["cpumask", "cpus"].iter().find_map(|file| read_text(path.join(file)));
        let cpus = cpus.and_then(|list| list.parse().ok());
        let format = path.join("format");
        let term = |name: &String| Term::parse(name, &read_text(format.join(name))?);
        let terms = file_names(&format).iter().filter_map(term).collect();
        Some(Self { name: name.to_owned(), path, kind, cpus, terms })
    }

    /// Its name, such as `arm_spe_0`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its name without the number of the instance, such as `arm_spe`.
    pub fn family(&self) -> &str {
        match self.name.rsplit_once('_') {
            Some((family, number)) if number.parse::<u32>().is_ok() => family,
            _ => &self.name,
        }
    }

    /// The number by which an [`Attr`] names it, which the kernel calls `type`.
    pub fn kind(&self) -> PmuType {
        self.kind
    }

    /// The CPUs on which to open its events, or `None` if any will do.
    pub fn cpus(&self) -> Option<&CpuList> {
        self.cpus.as_ref()
    }

    /// The terms in `format/`, by name.
    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The term with this name.
    pub fn term(&self, name: &str) -> Option<&Term> {
        self.terms.iter().find(|term| term.name() == name)
    }

    /// A term's value in an attr, if the PMU has the term.
    pub fn get(&self, attr: &Attr, term: &str) -> Option<u64> {
        Some(self.term(term)?.get(attr))
    }

    /// Sets a term in an attr, unless the term is unknown or the value too wide.
    pub fn set(&self, attr: &mut Attr, term: &str, value: u64) -> Result<(), Error> {
        let known = self.terms.iter().map(Term::name);
        self.term(term).ok_or_else(|| unknown_term(&self.name, term, known))?.set(attr, value)
    }

    /// The text of one of its files, such as `caps/pmu_name`, without the final newline.
    pub fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        read_text(self.path.join(path))
    }

    /// The number in a file such as `caps/min_interval`: decimal, or hexadecimal after `0x`.
    pub fn number(&self, path: impl AsRef<Path>) -> Option<u64> {
        parse_number(&self.text(path)?)
    }

    /// The number in a file that is hexadecimal even without `0x`, as Intel PT's `caps/` are.
    pub fn hex(&self, path: impl AsRef<Path>) -> Option<u64> {
        parse_hex(&self.text(path)?)
    }

    /// The name and text of each file in `caps/`.
    pub fn caps(&self) -> Vec<(String, String)> {
        let caps = self.path.join("caps");
        let with_text = |name| read_text(caps.join(&name)).map(|text| (name, text));
        file_names(&caps).into_iter().filter_map(with_text).collect()
    }

    /// The names of the events in `events/`.
    pub fn aliases(&self) -> Vec<String> {
        file_names(&self.path.join("events")).into_iter().filter(|name| is_alias(name)).collect()
    }

    /// The terms that an alias stands for, such as `event=0x3c,umask=0x01`.
    pub fn alias(&self, name: &str) -> Option<String> {
        self.text(Path::new("events").join(name)).filter(|_| is_alias(name))
    }
}

fn is_alias(name: &str) -> bool {
    !name.contains('/') && !ALIAS_DETAILS.iter().any(|ending| name.ends_with(ending))
}

pub(crate) fn unknown_term<'a>(
    owner: &str,
    term: &str,
    known: impl Iterator<Item = &'a str>,
) -> Error {
    let known = known.collect::<Vec<_>>().join(", ");
    Error::new(ErrorKind::Syntax, format!("{owner} has no term `{term}`; it knows: {known}"))
}

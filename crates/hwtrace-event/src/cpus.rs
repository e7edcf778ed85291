use std::{fmt, ops::Deref, str::FromStr};

use hwtrace_abi::Cpu;

use crate::{Error, ErrorKind};

/// Far above any kernel's limit, and low enough that a mistyped range stays small.
const MAX_CPU: u32 = 0xffff;

/// A set of CPUs in rising order. It prints and parses as the kernel's lists do, as in `0-3,8`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CpuList(Vec<Cpu>);

impl CpuList {
    /// The CPUs that are in both lists.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        Self(self.iter().copied().filter(|cpu| other.binary_search(cpu).is_ok()).collect())
    }
}

impl Deref for CpuList {
    type Target = [Cpu];

    fn deref(&self) -> &[Cpu] {
        &self.0
    }
}

impl<'a> IntoIterator for &'a CpuList {
    type Item = &'a Cpu;
    type IntoIter = std::slice::Iter<'a, Cpu>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl FromIterator<Cpu> for CpuList {
    fn from_iter<I: IntoIterator<Item = Cpu>>(cpus: I) -> Self {
        let mut cpus = Vec::from_iter(cpus);
        cpus.sort_unstable();
        cpus.dedup();
        Self(cpus)
    }
}

impl FromStr for CpuList {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
            (first <= last && last <= MAX_CPU).then_some(first..=last)
        };
        let ranges: Option<Vec<_>> = text.trim().split_terminator(',').map(range).collect();
        let ranges = ranges.ok_or_else(|| {
            let message = format!(
                "`{}` is not a list of CPUs up to {MAX_CPU}, such as 0-3,8",
                text.escape_debug()
            );
            Error::new(ErrorKind::Syntax, message)
        })?;
        Ok(ranges.into_iter().flatten().map(Cpu).collect())
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.chunk_by(|cpu, next| cpu.0 + 1 == next.0).enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, run[0])?;
            if let [_, .., last] = run {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

//! One line's variables, its users, and whether they share it falsely.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hwtrace::{Pid, Recording, Tid};

use super::accesses::{Access, AccessCounts, Contended};
use crate::fields::Field;
use crate::profile::variable::{DataSymbol, Image};

/// A cache line that one core's cache served to another.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheLine<'r> {
    /// Its first address. Where processes map it at different ones, it is the least.
    pub address: u64,
    /// Its process, unless it is the kernel's or several touched it.
    pub pid: Option<Pid>,
    /// The binary or mapping that holds it.
    pub dso: Option<&'r str>,
    /// The static data in it that was touched, busiest first.
    pub variables: Vec<&'r str>,
    /// How many processes touched it.
    pub processes: usize,
    /// How many threads did.
    pub threads: usize,
    /// Whether they need to share it.
    pub verdict: Verdict,
    /// All its accesses.
    pub counts: AccessCounts,
    /// Who touched which offset, busiest first.
    pub users: Vec<(LineUser<'r>, AccessCounts)>,
}

/// What the sampled accesses to a line show. An atomic operation counts as a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// Several threads touch one address that is stored to.
    TrueSharing,
    /// There are several threads and a store, but no such address.
    FalseSharing,
    /// Several threads only load.
    NoStores,
    /// There is no second thread.
    OneThread,
}

/// One thread's use of one offset of a line, in one function.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct LineUser<'r> {
    /// The distance from the start of the line.
    pub offset: u64,
    /// The thread.
    pub tid: Option<Tid>,
    /// Its process.
    pub pid: Option<Pid>,
    /// Its name.
    pub comm: Option<&'r str>,
    /// The function.
    pub symbol: Option<&'r str>,
    /// The static data, and the distance from its start.
    pub variable: Option<(&'r str, u64)>,
    /// The member of a type, in the [view](crate::Profiler::sharing) of sharing.
    pub field: Option<Field>,
    dso: Option<&'r str>,
}

impl<'r> LineUser<'r> {
    fn new(
        recording: &'r Recording<'_>,
        mask: u64,
        access: &Access,
        image: Option<Image<'r>>,
        field: Option<Field>,
    ) -> Self {
        let data = DataSymbol::at(recording, access.address, image);
        Self {
            offset: access.address.value() & !mask,
            tid: access.thread.map(|thread| thread.tid()),
            pid: access.thread.and_then(|thread| thread.pid()),
            comm: recording.thread_name(access.thread),
            symbol: recording.symbol(access.ip).map(|it| it.name()),
            variable: data.symbol.map(|symbol| (symbol.name(), data.offset)),
            field,
            dso: data.file.or(image.map(|image| image.file)).map(|file| file.name()),
        }
    }
}

impl<'r> CacheLine<'r> {
    /// `mask` takes an address to that of its line.
    pub(crate) fn new(
        recording: &'r Recording<'_>,
        mask: u64,
        contended: &Contended,
        mut field: impl FnMut(&Access) -> Option<Field>,
    ) -> Self {
        let accesses = &contended.accesses;
        let image = accesses.iter().find_map(|(access, _)| {
            Image::of(recording, access.ip?).filter(|image| image.data(access.address).is_some())
        });
        let (mut users, mut counts) = (BTreeMap::<_, AccessCounts>::new(), AccessCounts::default());
        for (access, more) in accesses {
            *users
                .entry(LineUser::new(recording, mask, access, image, field(access)))
                .or_default() += *more;
            counts += *more;
        }
        let mut users = Vec::from_iter(users);
        let verdict = verdict(&users);
        users.sort_by_key(|(_, it)| Reverse((it.peer_period, it.peer_loads + it.stores, it.loads)));

        let pids = BTreeSet::from_iter(users.iter().filter_map(|(user, _)| user.pid));
        let mut seen = BTreeSet::new();
        let variables = users.iter().filter_map(|(user, _)| Some(user.variable?.0));
        let pid = match u32::try_from(contended.line.owner) {
            Ok(pid) => Pid(pid).known(),
            Err(_) => pids.first().copied().filter(|_| pids.len() == 1),
        };
        Self {
            address: accesses.iter().map(|(it, _)| it.address.value() & mask).min().unwrap_or(0),
            pid,
            dso: users.iter().find_map(|(user, _)| user.dso),
            variables: variables.filter(|&name| seen.insert(name)).collect(),
            processes: pids.len(),
            threads: threads(&users),
            verdict,
            counts,
            users,
        }
    }
}

fn threads(users: &[(LineUser<'_>, AccessCounts)]) -> usize {
    BTreeSet::from_iter(users.iter().filter_map(|(user, _)| user.tid)).len()
}

/// The users are in the order of their offsets.
fn verdict(users: &[(LineUser<'_>, AccessCounts)]) -> Verdict {
    let stores = |users: &[(_, AccessCounts)]| users.iter().any(|(_, counts)| counts.stores > 0);
    let mut offsets = users.chunk_by(|one, other| one.0.offset == other.0.offset);
    if offsets.any(|users| threads(users) > 1 && stores(users)) {
        Verdict::TrueSharing
    } else if threads(users) <= 1 {
        Verdict::OneThread
    } else if stores(users) {
        Verdict::FalseSharing
    } else {
        Verdict::NoStores
    }
}

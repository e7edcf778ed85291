//! Adds recordings up, build by build.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hwtrace::MappedFile;
use hwtrace::symbols::{Binary, BuildId};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::counts::{Count, Location};
use super::input::Input;
use super::transfer::{Entry, Transfer};

/// Code that seems to run straight for longer than this has lost a branch.
const LONGEST_RUN: u64 = 1 << 20;
const A64_INSTRUCTION_BYTES: u64 = 4;

/// The evidence that two mapped files are one build. A recorded path alone is none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Identity<'r> {
    BuildId(BuildId),
    /// The file that was found. The finder has evidence that it is what each recording ran.
    File(&'r Path),
    /// A binary that came from memory, by its input and its recorded path.
    Own(usize, &'r str),
}

pub(super) struct Build<'r> {
    pub(super) binary: &'r Binary,
    /// The paths that it was mapped under, if they are wanted.
    names: BTreeSet<&'r str>,
    /// The indices of the recordings that have rows in it.
    pub(super) inputs: BTreeSet<usize>,
    times: u128,
}

/// As [`Transfer`], within one binary. A branch may have one end outside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Record {
    Taken(Option<u64>, Option<u64>),
    NotTaken(u64, u64),
    Run { follows_return: bool, start: u64, end: u64 },
    Sampled(u64),
}

#[derive(Default)]
pub(super) struct Sum<'r> {
    pub(super) builds: IndexMap<Identity<'r>, Build<'r>, FxBuildHasher>,
    /// Addresses are a build's index and a link address.
    transfers: FxHashMap<Transfer<Option<(usize, u64)>>, Count>,
}

impl<'r> Sum<'r> {
    pub(super) fn add(
        &mut self,
        (index, input): (usize, &Input<'r>),
        transfers: Vec<(Transfer<Option<Location<'r>>>, Count)>,
        is_wanted: impl Fn(&MappedFile) -> bool,
    ) {
        #[expect(clippy::mutable_key_type, reason = "a binary is compared by its address")]
        let mut builds = FxHashMap::default();
        for (transfer, count) in transfers {
            let transfer = transfer.map(|location| {
                let (object, address) = location?;
                let file = input.recording.timeline().file(object.file)?;
                let find = || self.build(index, (file, is_wanted(file)), object.binary);
                Some((*builds.entry(object).or_insert_with(find), address))
            });
            if let Some((build, _)) = transfer.origin() {
                self.builds[build].times += count.times;
            }
            *self.transfers.entry(transfer).or_default() += count;
        }
    }

    fn build(
        &mut self,
        input: usize,
        (file, is_wanted): (&'r MappedFile, bool),
        binary: &'r Binary,
    ) -> usize {
        let identity = match (binary.build_id(), binary.path()) {
            // A list of the kernel's symbols has addresses that hold for one boot.
            _ if binary.arch().is_none() => Identity::Own(input, file.name()),
            (Some(id), _) => Identity::BuildId(id),
            (None, Some(path)) => Identity::File(path),
            (None, None) => Identity::Own(input, file.name()),
        };
        let entry = self.builds.entry(identity);
        let index = entry.index();
        let build = entry.or_insert_with(|| {
            let (names, inputs, times) = Default::default();
            Build { binary, names, inputs, times }
        });
        build.inputs.insert(input);
        if is_wanted {
            build.names.insert(file.name());
        }
        index
    }

    /// The index and the name of each wanted build that ran, the busiest ELF file first.
    pub(super) fn ranked(&self) -> Vec<(usize, &'r str)> {
        let mut ranked = Vec::new();
        for (index, (identity, build)) in self.builds.iter().enumerate() {
            if let Some(&name) = build.names.first()
                && build.times > 0
            {
                let rank = (build.binary.arch().is_none(), Reverse(build.times), name, identity);
                ranked.push((rank, (index, name)));
            }
        }
        ranked.sort_unstable();
        ranked.into_iter().map(|(_, build)| build).collect()
    }

    /// What happened in one build.
    pub(super) fn records(&self, build: usize) -> BTreeMap<Record, Count> {
        let binary = self.builds[build].binary;
        let own = |it: Option<(usize, u64)>| it.filter(|it| it.0 == build).map(|it| it.1);
        let run = |start: u64, end: u64, entry: Entry<u64>| {
            end.checked_sub(start).filter(|&bytes| bytes <= LONGEST_RUN)?;
            Some(Record::Run { follows_return: entry.is_return(start, binary), start, end })
        };
        let record = |transfer| match transfer {
            Transfer::Taken(from, to) => {
                own(from).or(own(to)).map(|_| Record::Taken(own(from), own(to)))
            }
            Transfer::Left(ip) => Some(Record::Taken(Some(own(ip)?), None)),
            Transfer::NotTaken(ip) => {
                Some(Record::NotTaken(own(ip)?, own(ip)?.checked_add(A64_INSTRUCTION_BYTES)?))
            }
            Transfer::Run(start, end, entry) => run(own(start)?, own(end)?, entry.map(own)),
            Transfer::RunTo(end, bytes) => {
                run(own(end)?.checked_sub(bytes.into())?, own(end)?, Entry::Unknown)
            }
            Transfer::Sampled(ip) => own(ip).map(Record::Sampled),
        };
        let mut records = BTreeMap::<_, Count>::new();
        for (&transfer, &count) in &self.transfers {
            if let Some(record) = record(transfer) {
                *records.entry(record).or_default() += count;
            }
        }
        records
    }
}

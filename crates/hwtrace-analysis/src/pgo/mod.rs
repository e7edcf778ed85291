//! One binary's counts for profile-guided optimisation: branches, straight runs and samples.
//!
//! ```
//! use hwtrace::{Finder, Recording};
//! use hwtrace_analysis::pgo::Profile;
//! # let disk = hwtrace_testkit::pt::demo().write();
//! # let (monday, tuesday, symfs) = (&disk, &disk, disk.symfs());
//!
//! let open = |path| Recording::open(path).map(|it| it.with_finder(Finder::new().symfs(&symfs)));
//! let recordings = [open(monday)?, open(tuesday)?];
//! let profile = Profile::of(recordings.iter().map(Recording::query), Some("even"))?;
//! let hottest = profile.runs().iter().max_by_key(|run| run.count).unwrap();
//! assert!(hottest.count > 1 && profile.binary().symbol(hottest.start).is_some());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod counts;
mod flow;
mod input;
mod sum;
mod tasks;
mod transfer;

use hwtrace::symbols::{Binary, LinkAddress};
use hwtrace::{MappedFile, Query, Recording};

use counts::Counts;
pub use input::{Basis, Input};
use sum::{Record, Sum};

/// What ran in one build of one binary, over any number of recordings.
///
/// Counts are in samples, as optimisers' thresholds are: each sample counts as its period over the
/// mean period. What was seen at all counts at least 1.
#[derive(Clone, Debug)]
pub struct Profile<'r> {
    name: &'r str,
    binary: &'r Binary,
    branches: Vec<Branch>,
    runs: Vec<Run>,
    samples: Vec<Sample>,
    inputs: Vec<Input<'r>>,
    other_binaries: usize,
}

/// A jump, a call or a return, to one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Branch {
    /// The instruction, unless it lies outside the binary.
    pub ip: Option<LinkAddress>,
    /// Where it went, unless that lies outside the binary.
    pub target: Option<LinkAddress>,
    /// Only SPE sees a branch that is not taken. Its target is then the next instruction.
    pub is_taken: bool,
    /// How often it went there.
    pub count: u64,
    /// How often that is known to have been mispredicted.
    pub mispredicted: u64,
}

/// Code that ran straight through, from a branch's target to the next taken branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Run {
    /// Its first instruction.
    pub start: LinkAddress,
    /// Its last instruction.
    pub end: LinkAddress,
    /// Whether a return led to it.
    pub follows_return: bool,
    /// How often it ran.
    pub count: u64,
}

/// An instruction that was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// Its address.
    pub ip: LinkAddress,
    /// How often it was sampled.
    pub count: u64,
}

/// Why there is no profile.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No recording mapped a file of this name.
    #[error("no binary named `{0}` was recorded")]
    NotRecorded(String),
    /// The binary that was asked for cannot be used.
    #[error(transparent)]
    NotFound(Box<hwtrace::symbols::Error>),
    /// Nothing ran in the binary that was asked for.
    #[error("no row lies in `{0}`")]
    Idle(String),
    /// Nothing ran in any binary that was found.
    #[error("no row lies in a binary that was found")]
    NoBinary,
    /// The recordings at these two indices are of different events, or of different [`Basis`].
    #[error("recordings {0} and {1} count different things, and cannot be added up")]
    DifferentUnits(usize, usize),
}

impl<'r> Profile<'r> {
    /// Adds up the queries' rows in the binary of this recorded path or file name, or else in the
    /// busiest ELF file. Of several builds that have the name, it takes the busiest.
    ///
    /// Two recordings ran the same build if their binaries have one build id, whatever their paths.
    /// With no build id, the same file must have been found for both.
    ///
    /// Do not filter the queries by binary: that loses the branches that enter it.
    ///
    /// # Errors
    ///
    /// If nothing ran in such a binary, or the recordings that ran it are of different events.
    pub fn of(
        queries: impl IntoIterator<Item = Query<'r>>,
        binary: Option<&str>,
    ) -> Result<Self, Error> {
        let queries = Vec::from_iter(queries);
        if let Some(name) = binary {
            find(queries.iter().map(Query::recording), name)?;
        }
        let is_wanted = |file: &MappedFile| binary.is_none_or(|name| file.is_named(name));
        let (mut sum, mut inputs) = (Sum::default(), Vec::new());
        // Each query's threads end with it.
        for query in queries {
            let Counts { transfers, input } = Counts::of(&query);
            sum.add((inputs.len(), &input), transfers, is_wanted);
            inputs.push(input);
        }

        let ranked = sum.ranked();
        let Some(&(build, name)) = ranked.first() else {
            return Err(binary.map_or(Error::NoBinary, |name| Error::Idle(name.to_owned())));
        };
        let counted = Vec::from_iter(sum.builds[build].inputs.iter().copied());
        for &index in &counted {
            if inputs[index].unit() != inputs[counted[0]].unit() {
                return Err(Error::DifferentUnits(counted[0], index));
            }
            inputs[index].is_counted = true;
        }

        let (branches, runs, samples) = Default::default();
        let (binary, other_binaries) = (sum.builds[build].binary, ranked.len() - 1);
        let mut profile = Self { name, binary, branches, runs, samples, inputs, other_binaries };
        let mean_period = profile.mean_period();
        let in_samples =
            |weight: u128| ((weight as f64 / mean_period).round() as u64).max((weight > 0).into());
        for (record, count) in sum.records(build) {
            profile.push(record, in_samples(count.times), in_samples(count.mispredicted));
        }
        Ok(profile)
    }

    fn mean_period(&self) -> f64 {
        let counted = || self.inputs.iter().filter(|input| input.is_counted);
        match counted().map(|input| input.samples).sum::<u64>() {
            0 => 1.0,
            samples => counted().map(|input| input.period).sum::<u128>() as f64 / samples as f64,
        }
    }

    fn push(&mut self, record: Record, count: u64, mispredicted: u64) {
        let branch = |ip: Option<u64>, target: Option<u64>, is_taken| {
            let [ip, target] = [ip, target].map(|address| address.map(LinkAddress));
            Branch { ip, target, is_taken, count, mispredicted }
        };
        match record {
            Record::Taken(ip, target) => self.branches.push(branch(ip, target, true)),
            Record::NotTaken(ip, next) => self.branches.push(branch(Some(ip), Some(next), false)),
            Record::Run { follows_return, start, end } => {
                let [start, end] = [start, end].map(LinkAddress);
                self.runs.push(Run { start, end, follows_return, count });
            }
            Record::Sampled(ip) => self.samples.push(Sample { ip: LinkAddress(ip), count }),
        }
    }

    /// The binary's recorded path.
    pub fn name(&self) -> &'r str {
        self.name
    }

    /// The binary.
    pub fn binary(&self) -> &'r Binary {
        self.binary
    }

    /// The taken branches in order of address, and then those that were not taken.
    pub fn branches(&self) -> &[Branch] {
        &self.branches
    }

    /// The runs in order of address, and then those that follow a return.
    ///
    /// A run goes on across a system call or an interrupt. SPE has runs only if its records have a
    /// previous target, and branch stacks only if they have every kind of branch.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// The sampled instructions, in order of address. Flow has none.
    pub fn samples(&self) -> &[Sample] {
        &self.samples
    }

    /// What was taken from each query, in their order.
    pub fn inputs(&self) -> &[Input<'r>] {
        &self.inputs
    }

    /// How many other binaries ran or, if a name was given, other builds of that name.
    pub fn other_binaries(&self) -> usize {
        self.other_binaries
    }
}

/// Fails before any row is read, unless some recording has a usable binary of this name.
fn find<'r>(recordings: impl Iterator<Item = &'r Recording<'r>>, name: &str) -> Result<(), Error> {
    let mut error = Error::NotRecorded(name.to_owned());
    for recording in recordings {
        for file in recording.timeline().files().iter().filter(|file| file.is_named(name)) {
            match recording.binary(file) {
                Ok(_) => return Ok(()),
                Err(cause) => error = Error::NotFound(Box::new(cause.clone())),
            }
        }
    }
    Err(error)
}

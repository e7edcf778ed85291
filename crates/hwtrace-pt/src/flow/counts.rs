use alloc::vec::Vec;

use hashbrown::HashMap;
use rustc_hash::FxBuildHasher;

use super::{Cache, Code, Decoder, Edge, Event};
use crate::{Config, Error};

/// How often each edge was taken: a fuzzer's coverage.
///
/// It keeps the decoded code from one trace to the next, so make a new one when the code changes.
/// Resetting and listing the counts take time for every edge that any trace has had.
///
/// ```
/// use hwtrace_pt::Config;
/// use hwtrace_pt::flow::EdgeCounts;
/// # let program = hwtrace_testkit::pt::Program::random(1);
/// # let runs = [program.run(1, 1_000), program.run(2, 9_000)];
/// # let (traces, image) = (runs.each_ref().map(|run| run.trace()), runs[0].image());
///
/// let (mut counts, mut seen) = (EdgeCounts::new(), std::collections::HashSet::new());
/// for trace in traces {
///     counts.reset();
///     counts.add(Config::new(), trace, &image, |error| eprintln!("{error}"));
///     let branches = counts.iter().filter(|(edge, _)| edge.kind().is_some());
///     let new = branches.filter(|(edge, _)| seen.insert((edge.ip(), edge.target()))).count();
///     println!("{new} new edges");
/// #   assert!(new > 0);
/// }
/// ```
#[derive(Clone, Debug, Default)]
pub struct EdgeCounts {
    cache: Cache,
    by_step: Vec<u64>,
    others: HashMap<Edge, u64, FxBuildHasher>,
}

impl EdgeCounts {
    /// No counts, and no code decoded.
    pub fn new() -> Self {
        Self::default()
    }

    /// Counts the edges of a whole trace. `on_error` hears of each place where flow was lost.
    pub fn add(
        &mut self,
        config: Config,
        mut trace: &[u8],
        code: &(impl Code + ?Sized),
        mut on_error: impl FnMut(Error),
    ) {
        let mut decoder = Decoder::new(config);
        while let Some(event) = decoder.decode(&mut trace, &mut self.cache, code) {
            match event {
                Event::Walk => {
                    self.by_step.resize(self.cache.steps().len() + 1, 0);
                    decoder.steps().iter().for_each(|step| self.by_step[step.index()] += 1);
                }
                Event::Edge(edge) => *self.others.entry(edge).or_default() += 1,
                Event::Error(error) => on_error(error),
                _ => {}
            }
        }
    }

    /// Each edge that was taken, and how often, in no order.
    ///
    /// One branch may end several edges, whose blocks start at different instructions.
    pub fn iter(&self) -> impl Iterator<Item = (&Edge, u64)> {
        let steps = self.cache.steps().filter_map(|step| {
            let count = *self.by_step.get(step.index()).filter(|&&count| count > 0)?;
            Some((self.cache.edge(step), count))
        });
        steps.chain(self.others.iter().map(|(edge, &count)| (edge, count)))
    }

    /// Sets all counts to 0.
    pub fn reset(&mut self) {
        self.by_step.fill(0);
        self.others.clear();
    }
}

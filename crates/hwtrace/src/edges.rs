//! Counts the edges of control-flow trace, without making a row of each.

use std::convert::Infallible;

use hwtrace_pt::BranchKind;
use hwtrace_pt::flow::Edge;
use rustc_hash::FxHashMap;

use crate::trace::pt::{CodeCache, Follower, Item};
use crate::{Address, BranchRow, Gap, Query, Row, fold};

/// The most edges that are counted apart from the cache, before they are handed in.
const MAX_RARE_EDGES: usize = 1 << 14;
/// Handing in after so many steps keeps every count within 32 bits.
const MAX_STEPS: usize = 1 << 31;

/// A straight run of instructions, the way that control left it, and how often that happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EdgeCount {
    key: Key,
    count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Key {
    edge: Edge,
    ip: Option<Address>,
    target: Option<Address>,
}

impl EdgeCount {
    /// How often it was taken.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// How many instructions ran, over all those times.
    pub fn instructions(&self) -> u64 {
        self.count * u64::from(self.key.edge.instructions())
    }

    /// The run's first instruction. A trace start has none.
    pub fn start(&self) -> Option<Address> {
        self.key.ip.map(|ip| ip.with_value(self.key.edge.block().start))
    }

    /// As [`BranchRow::ip`]. With no branch, it is the run's last instruction.
    pub fn ip(&self) -> Option<Address> {
        self.key.ip
    }

    /// As [`BranchRow::target`]. With no branch, it is the next instruction.
    pub fn target(&self) -> Option<Address> {
        self.key.target
    }

    /// The kind of branch, unless none was taken.
    pub fn kind(&self) -> Option<BranchKind> {
        self.key.edge.kind()
    }
}

impl Query<'_> {
    /// Folds Intel PT trace as counts of edges, which is several times as fast as folding its rows.
    ///
    /// It works as [`fold`](Self::fold) does. An edge may come more than once, each time with a part
    /// of its count. The gaps go to `gap`. Other rows are left out, and other trace is not decoded.
    ///
    /// ```
    /// # let on_disk = hwtrace_testkit::pt::demo().write();
    /// # let finder = hwtrace::Finder::new().symfs(on_disk.symfs());
    /// let recording = hwtrace::Recording::open(&on_disk)?.with_finder(finder);
    /// let instructions = recording.query().fold_edges(
    ///     || 0,
    ///     |sum, edge| *sum += edge.instructions(),
    ///     |_, gap| eprintln!("{gap}"),
    ///     |one, other| one + other,
    /// );
    /// assert!(instructions > 10_000);
    /// # Ok::<(), hwtrace::Error>(())
    /// ```
    pub fn fold_edges<A: Send>(
        &self,
        init: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, &EdgeCount) + Sync,
        gap: impl Fn(&mut A, &Gap) + Sync,
        merge: impl FnMut(A, A) -> A,
    ) -> A {
        let pieces = self.pt_pieces();
        let Ok(mut total) = fold::share(
            self,
            &pieces,
            |pieces| {
                let (mut value, mut counter) = (init(), Counter::new(self));
                let mut sink = |found: Found<'_>| match found {
                    Found::Edge(edge) => step(&mut value, edge),
                    Found::Gap(found) => gap(&mut value, found),
                };
                pieces
                    .for_each(|&it| counter.count(Follower::new(self.recording(), it), &mut sink));
                counter.hand_in(&mut sink);
                Ok::<A, Infallible>(value)
            },
            merge,
        );
        let loose = self.loose_gaps().into_iter().filter(|&it| self.keeps(&Row::Gap(it)));
        loose.for_each(|found| gap(&mut total, &found));
        total
    }
}

enum Found<'a> {
    Edge(&'a EdgeCount),
    Gap(&'a Gap),
}

/// One thread's counts.
struct Counter<'q> {
    query: &'q Query<'q>,
    code: CodeCache,
    /// Narrow counts leave more of the processor's cache to the walk.
    by_step: Vec<u32>,
    counted: usize,
    rare: FxHashMap<Key, u64>,
}

impl<'q> Counter<'q> {
    fn new(query: &'q Query<'q>) -> Self {
        let code = CodeCache::new(query.thread_count());
        Self { query, code, by_step: Vec::new(), counted: 0, rare: FxHashMap::default() }
    }

    fn count(&mut self, mut follower: Follower<'_>, sink: &mut dyn FnMut(Found<'_>)) {
        while let Some((item, is_told)) = follower.next(&mut self.code.cache) {
            match item {
                _ if !is_told => {}
                Item::Gap(gap) if self.query.keeps(&Row::Gap(gap)) => sink(Found::Gap(&gap)),
                _ if !self.keeps_context(&follower) => {}
                Item::Walk(_) => {
                    self.by_step.resize(self.code.cache.steps().len() + 1, 0);
                    self.counted += follower.steps().len();
                    let counts = &mut self.by_step[..];
                    follower.steps().iter().for_each(|step| counts[step.index()] += 1);
                }
                Item::Edge(edge, ip, target) => {
                    *self.rare.entry(Key { edge, ip, target }).or_default() += 1;
                }
                Item::PtWrite(_) | Item::Gap(_) => {}
            }
            if self.code.is_full() || self.rare.len() > MAX_RARE_EDGES || self.counted > MAX_STEPS {
                self.hand_in(sink);
                self.code.cache.clear();
            }
        }
    }

    #[inline]
    fn keeps_context(&self, follower: &Follower<'_>) -> bool {
        let (context, kind) = (follower.context, BranchKind::Jump);
        let (counter, ip, target, instructions, stops) = Default::default();
        let any = || BranchRow { context, counter, ip, target, instructions, kind, stops };
        self.query.matcher().is_none_or(|matcher| {
            matcher.matches_but_for_file(&Row::Branch(any()), self.query.recording())
        })
    }

    fn hand_in(&mut self, sink: &mut dyn FnMut(Found<'_>)) {
        self.counted = 0;
        let (cache, query) = (&self.code.cache, self.query);
        let walked = cache.steps().zip(self.by_step.drain(..).skip(1)).map(|(step, count)| {
            let edge = *cache.edge(step);
            let address = |value| Address::in_space(cache.space(step), value);
            (
                Key { edge, ip: edge.ip().map(address), target: edge.target().map(address) },
                count.into(),
            )
        });
        for (key, count) in walked.chain(self.rare.drain()).filter(|&(_, count)| count > 0) {
            if query.matcher().is_none_or(|it| it.matches_file(key.ip, query.recording())) {
                sink(Found::Edge(&EdgeCount { key, count }));
            }
        }
    }
}

//! Rows in bulk, in a form that is small and cheap to make. A [`Row`] is put together only when read.

use std::convert::Infallible;
use std::fmt;
use std::num::NonZeroU32;
use std::ops::Range;

use hwtrace_abi::Cpu;
use hwtrace_flow::{BranchKind, EdgeId, Graph};
use hwtrace_spe::{Layouts, Record, RecordView};
use hwtrace_time::{Conversion, Counter, Time};

use crate::branch::{BranchRow, LinearRun};
use crate::context::Context;
use crate::excerpt::{Gate, Verdict};
use crate::merge_key::LAST_KEY;
use crate::row::{Row, SpeRow};
use crate::timeline::{Address, Domain, Setting};

/// The cost of a row that is kept whole.
const ROW_COST: usize = 4;

/// Which rows are wanted.
#[derive(Clone, Copy)]
pub(crate) struct Keeps<'q> {
    pub(crate) row: &'q (dyn Fn(&Row) -> bool + Sync),
    /// Whether it tells apart branches of one time, CPU and thread.
    pub(crate) reads_ip: bool,
}

/// What a source decoded in one go.
#[derive(Default)]
pub(crate) struct Columns<'r> {
    /// One for each entry: the greatest time so far. Entries are merged by these.
    pub(crate) keys: Vec<u64>,
    /// The same for the last row that was decoded, whether or not it was kept.
    pub(crate) last_key: u64,
    /// Whether nothing will merge the rows, so that SPE records need no entries of their own.
    pub(crate) is_folded: bool,
    entries: Vec<Entry<'r>>,
    /// What the entries cost beyond one each.
    extra_cost: usize,
    rows: Vec<Row>,
    pub(crate) spe: SpeColumns,
    pub(crate) views: Vec<RecordView<'r>>,
    walks: Vec<Walk>,
    /// Each taken edge, and the instructions since the one before.
    branches: Vec<(EdgeId, LinearRun)>,
    graph: Option<(Graph, u32)>,
}

#[derive(Clone, Copy)]
enum Entry<'r> {
    Spe { view: RecordView<'r>, origin: u32 },
    SpeRun { start: u32, end: u32, origin: u32 },
    Walk(u32),
    Row(u32),
}

/// What SPE records need to become rows.
#[derive(Default)]
pub(crate) struct SpeColumns {
    pub(crate) layouts: Layouts,
    pub(crate) origins: Vec<SpeOrigin>,
    pub(crate) conversion: Option<Conversion>,
}

/// What a run of SPE records have in common.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SpeOrigin {
    pub(crate) cpu: Option<Cpu>,
    pub(crate) setting: Setting,
    pub(crate) midr: Option<NonZeroU32>,
    pub(crate) el1: Domain,
}

impl SpeOrigin {
    // With plain `#[inline]` on this path, `report --by sharing` of SPE runs 44% more instructions.
    #[inline(always)]
    pub(crate) fn row(self, record: Record, time: Option<Time>) -> Row {
        Row::Spe(self.op(record, time))
    }

    #[inline]
    fn op(self, record: Record, time: Option<Time>) -> SpeRow {
        let context = Context::new(time, self.cpu, self.setting);
        SpeRow { context, record, midr: self.midr, el1: self.el1 }
    }
}

#[inline]
pub(crate) fn spe_time(record: &Record, conversion: Option<&Conversion>) -> Option<Time> {
    // A core whose timer is not wired up writes 0, which would convert to a time far off.
    Some(conversion?.time(record.counter().filter(|counter| counter.0 != 0)?))
}

/// Branches with one time, CPU and thread.
#[derive(Clone)]
struct Walk {
    context: Context,
    counter: Option<Counter>,
    branches: Range<u32>,
}

/// Buffers whose counter cannot become a time still share that counter.
#[inline]
pub(crate) fn key(time: Option<Time>, counter: Option<Counter>) -> u64 {
    time.map(|time| time.0).or(counter.map(|counter| counter.0)).unwrap_or(0)
}

impl<'r> Columns<'r> {
    /// How much there is to hold and to format, in branches or SPE records.
    #[inline]
    pub(crate) fn cost(&self) -> usize {
        self.entries.len() + self.extra_cost
    }

    pub(crate) fn clear(&mut self) {
        self.keys.clear();
        self.entries.clear();
        self.rows.clear();
        self.spe.origins.clear();
        self.views.clear();
        self.walks.clear();
        self.branches.clear();
        (self.last_key, self.extra_cost, self.graph) = (0, 0, None);
    }

    #[inline]
    fn push_entry(&mut self, entry: Entry<'r>, key: u64) {
        self.last_key = self.last_key.max(key.min(LAST_KEY));
        self.keys.push(self.last_key);
        self.entries.push(entry);
    }

    pub(crate) fn push(&mut self, row: Row) {
        self.push_costly(row, ROW_COST);
    }

    #[inline]
    pub(crate) fn push_costly(&mut self, row: Row, cost: usize) {
        let counter = match &row {
            Row::Spe(op) => op.record().counter(),
            Row::Branch(branch) => branch.counter(),
            _ => None,
        };
        self.push_entry(Entry::Row(self.rows.len() as u32), key(row.time(), counter));
        self.rows.push(row);
        self.extra_cost += cost - 1;
    }

    /// Adds the views from `start` on, which are of the latest origin.
    pub(crate) fn push_spe(&mut self, start: usize) {
        let (origin, end) = (self.spe.origins.len() as u32 - 1, self.views.len());
        if self.is_folded {
            self.push_entry(Entry::SpeRun { start: start as u32, end: end as u32, origin }, 0);
            self.extra_cost += end - start - 1;
            return;
        }
        let (views, mut last_key) = (&self.views[start..], self.last_key);
        let (layouts, conversion) = (&self.spe.layouts, self.spe.conversion);
        self.keys.extend(views.iter().map(|&view| {
            let record = layouts.record(view);
            let key = key(spe_time(&record, conversion.as_ref()), record.counter());
            last_key = last_key.max(key.min(LAST_KEY));
            last_key
        }));
        self.entries.extend(views.iter().map(|&view| Entry::Spe { view, origin }));
        self.last_key = last_key;
        self.views.truncate(start);
    }

    /// Adds the taken edges of a walk. `carried` counts the instructions since the last branch.
    pub(crate) fn push_walk(
        &mut self,
        (context, counter): (Context, Option<Counter>),
        edges: &[EdgeId],
        graph: &Graph,
        carried: &mut LinearRun,
    ) {
        let (start, mut run) = (self.branches.len(), *carried);
        self.branches.resize(start + edges.len(), Default::default());
        let (room, mut count) = (&mut self.branches[start..], 0);
        // Every edge is written, and only a taken one is kept. That leaves nothing to mispredict.
        for &edge in edges {
            run = run.plus(graph.instructions(edge), graph.length(edge));
            room[count] = (edge, run);
            count += usize::from(edge.is_taken());
            run = run.kept_if(!edge.is_taken());
        }
        self.branches.truncate(start + count);
        *carried = run;
        if count > 0 {
            self.push_entry(Entry::Walk(self.walks.len() as u32), key(context.time(), counter));
            let branches = start as u32..(start + count) as u32;
            self.walks.push(Walk { context, counter, branches });
            self.extra_cost += count + 1;
        }
    }

    /// Says which graph, of which generation, the edges are numbered in.
    pub(crate) fn set_graph(&mut self, graph: &Graph, generation: u32) {
        self.graph = Some((graph.clone(), generation));
    }

    /// Drops the entries from `start` on that are not a gate's own. Says whether any more may be.
    pub(crate) fn pass(&mut self, start: usize, gate: &mut Gate<'_>) -> bool {
        let (mut kept, mut late, mut is_open) = (start, None, true);
        for index in start..self.entries.len() {
            match gate.judge(self.keys[index]) {
                Verdict::Emit => {
                    (self.entries[kept], self.keys[kept]) = (self.entries[index], self.keys[index]);
                    kept += 1;
                }
                Verdict::Skip => {}
                Verdict::Late(gap) => late = Some(gap),
                Verdict::Stop => {
                    is_open = false;
                    break;
                }
            }
        }
        self.entries.truncate(kept);
        self.keys.truncate(kept);
        if !is_open {
            self.last_key = self.keys.last().copied().unwrap_or(0);
        }
        late.into_iter().for_each(|gap| self.push(Row::Gap(gap)));
        is_open
    }

    /// Drops the rows that `keeps` does not want.
    pub(crate) fn retain(&mut self, Keeps { row: keeps, reads_ip }: Keeps<'_>) {
        let mut kept = 0;
        for index in 0..self.entries.len() {
            let mut entry = self.entries[index];
            let is_kept = match entry {
                Entry::Spe { view, origin } => keeps(&self.spe_row(view, origin)),
                Entry::SpeRun { start, ref mut end, origin } => {
                    for index in start..std::mem::replace(end, start) {
                        let view = self.views[index as usize];
                        self.views[*end as usize] = view;
                        *end += u32::from(keeps(&self.spe_row(view, origin)));
                    }
                    start < *end
                }
                Entry::Row(row) => keeps(&self.rows[row as usize]),
                Entry::Walk(walk) if reads_ip => self.retain_branches(walk as usize, keeps),
                Entry::Walk(walk) => {
                    self.branches(walk).is_some_and(|run| keeps(&Row::Branch(run.first())))
                }
            };
            (self.entries[kept], self.keys[kept]) = (entry, self.keys[index]);
            kept += usize::from(is_kept);
        }
        self.entries.truncate(kept);
        self.keys.truncate(kept);
        if kept == 0 {
            self.extra_cost = 0;
        }
    }

    fn retain_branches(&mut self, walk: usize, keeps: &dyn Fn(&Row) -> bool) -> bool {
        let (walk, Some((graph, _))) = (&mut self.walks[walk], &self.graph) else { return false };
        let Range { start, end } = walk.branches;
        walk.branches.end = start;
        for index in start..end {
            let branch = self.branches[index as usize];
            if keeps(&Row::Branch(walk.row(graph, branch))) {
                self.branches[walk.branches.end as usize] = branch;
                walk.branches.end += 1;
            }
        }
        !walk.branches.is_empty()
    }

    #[inline(always)]
    fn spe_row(&self, view: RecordView<'_>, origin: u32) -> Row {
        let record = self.spe.layouts.record(view);
        self.spe.origins[origin as usize]
            .row(record, spe_time(&record, self.spe.conversion.as_ref()))
    }

    fn branches(&self, walk: u32) -> Option<Branches<'_>> {
        let (walk, (graph, generation)) = (&self.walks[walk as usize], self.graph.as_ref()?);
        let branches = &self.branches[walk.branches.start as usize..walk.branches.end as usize];
        Some(Branches { walk, branches, graph, generation: *generation })
    }
}

impl Walk {
    #[inline(always)]
    fn row(&self, graph: &Graph, (id, run): (EdgeId, LinearRun)) -> BranchRow {
        let (edge, [from, to]) = (graph.edge(id), graph.regions(id));
        BranchRow {
            context: self.context,
            counter: self.counter,
            ip: edge.ip().map(|ip| Address::in_region(from, ip)),
            target: edge.target().map(|target| Address::in_region(to, target)),
            start: run.start(&edge),
            instructions: run.instructions(),
            kind: edge.kind().unwrap_or(BranchKind::Jump),
            stops: edge.stops(),
        }
    }
}

/// Some consecutive entries of one of a batch's parts.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub(crate) part: u32,
    pub(crate) entries: Range<u32>,
}

/// Some thousands of rows, from [`fold_batches`](crate::Query::fold_batches) or
/// [`map_ordered`](crate::Query::map_ordered).
///
/// It holds them in a compact form. An SPE record's fields are read from the trace only if they
/// are used, and branches come by the hundred with one time and thread.
#[derive(Clone, Copy)]
pub struct Batch<'b> {
    pub(crate) parts: &'b [Columns<'b>],
    pub(crate) spans: &'b [Span],
}

/// A part of a [`Batch`].
#[derive(Clone, Copy, Debug)]
pub enum Run<'b> {
    /// One row of any kind, branches included.
    Row(&'b Row),
    /// Branches with one time, CPU and thread. There is at least one.
    Branches(Branches<'b>),
}

impl Batch<'_> {
    /// Visits its rows in order, until `visit` fails.
    #[inline(always)]
    pub fn try_for_each_run<E>(
        &self,
        visit: impl FnMut(Run<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.visit::<true, E>(visit)
    }

    /// Most of the SPE records of a fold's batch, to be counted a run at a time.
    ///
    /// [`try_for_each_other`](Self::try_for_each_other) visits the rest of the rows.
    #[inline]
    pub fn spe_runs(&self) -> impl Iterator<Item = SpeRun<'_>> {
        self.spans.iter().flat_map(|Span { part, entries }| {
            let part = &self.parts[*part as usize];
            let entries = &part.entries[entries.start as usize..entries.end as usize];
            entries.iter().filter_map(|entry| match *entry {
                Entry::SpeRun { start, end, origin } => {
                    let views = &part.views[start as usize..end as usize];
                    Some(SpeRun { part, views, origin })
                }
                _ => None,
            })
        })
    }

    /// As [`try_for_each_run`](Self::try_for_each_run), less the [`spe_runs`](Self::spe_runs).
    #[inline(always)]
    pub fn try_for_each_other<E>(
        &self,
        visit: impl FnMut(Run<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.visit::<false, E>(visit)
    }

    #[inline(always)]
    fn visit<const SPE_RUNS: bool, E>(
        &self,
        mut visit: impl FnMut(Run<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        for Span { part, entries } in self.spans {
            let part = &self.parts[*part as usize];
            for entry in &part.entries[entries.start as usize..entries.end as usize] {
                match *entry {
                    Entry::Spe { view, origin } => visit(Run::Row(&part.spe_row(view, origin))),
                    Entry::SpeRun { .. } if !SPE_RUNS => Ok(()),
                    Entry::SpeRun { start, end, origin } => {
                        let SpeColumns { layouts, origins, conversion } = &part.spe;
                        let origin = origins[origin as usize];
                        for &view in &part.views[start as usize..end as usize] {
                            let record = layouts.record(view);
                            let time = spe_time(&record, conversion.as_ref());
                            visit(Run::Row(&origin.row(record, time)))?;
                        }
                        Ok(())
                    }
                    Entry::Row(row) => visit(Run::Row(&part.rows[row as usize])),
                    Entry::Walk(walk) => {
                        part.branches(walk).map_or(Ok(()), |it| visit(Run::Branches(it)))
                    }
                }?;
            }
        }
        Ok(())
    }

    /// The same, with each branch as a row of its own.
    #[inline(always)]
    pub fn try_for_each<E>(&self, mut visit: impl FnMut(&Row) -> Result<(), E>) -> Result<(), E> {
        self.try_for_each_run(
            #[inline(always)]
            |run| match run {
                Run::Row(row) => visit(row),
                Run::Branches(branches) => {
                    for branch in branches.iter() {
                        visit(&Row::Branch(branch.row()))?;
                    }
                    Ok(())
                }
            },
        )
    }

    /// Visits all its rows in order.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(&Row)) {
        let Ok(()) = self.try_for_each(
            #[inline(always)]
            |row| {
                visit(row);
                Ok::<(), Infallible>(())
            },
        );
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut list = f.debug_list();
        self.for_each(|row| _ = list.entry(row));
        list.finish()
    }
}

/// SPE records with one CPU, thread and set of mappings. There is at least one, and each has a PC.
#[derive(Clone, Copy)]
pub struct SpeRun<'b> {
    part: &'b Columns<'b>,
    views: &'b [RecordView<'b>],
    origin: u32,
}

impl<'b> SpeRun<'b> {
    /// The first of them as a row, which shows what they have in common.
    #[inline]
    pub fn first(&self) -> SpeRow {
        let (spe, record) = (&self.part.spe, self.part.spe.layouts.record(self.views[0]));
        spe.origins[self.origin as usize].op(record, spe_time(&record, spe.conversion.as_ref()))
    }

    /// Each of them, in order. [`SpeRow::with_record`] makes a row of one.
    #[inline]
    pub fn records(&self) -> impl ExactSizeIterator<Item = Record> + use<'b> {
        let layouts = &self.part.spe.layouts;
        self.views.iter().map(
            #[inline(always)]
            move |&view| layouts.record(view),
        )
    }
}

impl fmt::Debug for SpeRun<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.records()).finish()
    }
}

/// Branches with one time, CPU and thread, in none of which tracing starts or stops.
#[derive(Clone, Copy)]
pub struct Branches<'b> {
    walk: &'b Walk,
    branches: &'b [(EdgeId, LinearRun)],
    graph: &'b Graph,
    generation: u32,
}

impl<'b> Branches<'b> {
    /// The first of them as a row, which shows what they have in common.
    #[inline]
    pub fn first(&self) -> BranchRow {
        self.walk.row(self.graph, self.branches[0])
    }

    /// Each of them, in order.
    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Branch<'_>> + Clone {
        self.branches.iter().map(|&branch| Branch { run: self, branch })
    }
}

impl fmt::Debug for Branches<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|branch| branch.row())).finish()
    }
}

/// One of some [`Branches`].
#[derive(Clone, Copy, Debug)]
pub struct Branch<'b> {
    run: &'b Branches<'b>,
    branch: (EdgeId, LinearRun),
}

impl Branch<'_> {
    /// A key for whatever depends on its address, its target and its kind alone.
    #[inline]
    pub fn id(&self) -> BranchId {
        BranchId { generation: self.run.generation, index: self.branch.0.index() as u32 / 2 }
    }

    /// As [`BranchRow::instructions`].
    #[inline]
    pub fn instructions(&self) -> u32 {
        self.branch.1.instructions()
    }

    /// All of it.
    #[inline(always)]
    pub fn row(&self) -> BranchRow {
        self.run.walk.row(self.run.graph, self.branch)
    }
}

/// Tells branches apart within one query. Equal ids mean equal addresses, targets and kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BranchId {
    generation: u32,
    index: u32,
}

impl BranchId {
    /// A number for indexing a table. It is dense, and seldom above a million.
    ///
    /// Where a great deal of code ran, ids that differ may share it, so keep the id in the table.
    #[inline]
    pub fn index(self) -> usize {
        self.index as usize
    }
}

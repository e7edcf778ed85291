//! A function's instructions and source lines, each with what it cost.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hwtrace::symbols::{Binary, Frame, LinkAddress};
use hwtrace::{Address, EdgeCount, Query, Recording, Row, Symbol};
use rustc_hash::FxHashMap;

use crate::cache::Cache;
use crate::cost::Cost;
use crate::count;
use crate::events::{Event, Weights};
use crate::function::Function;
use crate::gaps::GapTally;
use crate::instruction::{Instruction, InstructionSet};
use crate::places::Places;
use crate::weight::Weight;

/// No more of a function is listed, but for the instructions that have a weight.
const MAX_LISTED_BYTES: u64 = 4 << 20;

/// The functions of some name, instruction by instruction.
///
/// ```
/// use hwtrace_analysis::{Annotation, Weight};
/// # let on_disk = hwtrace_testkit::pt::demo().write();
/// # let finder = hwtrace::Finder::new().symfs(on_disk.symfs());
///
/// let recording = hwtrace::Recording::open(&on_disk)?.with_finder(finder);
/// let annotation = Annotation::new(&recording.query(), &["main"], Weight::default());
/// let main = &annotation.listings()[0];
/// let runs: u64 = main.instructions().iter().map(|row| row.cost().weight()).sum();
/// assert!(runs > 0 && runs == main.cost().weight());
/// # Ok::<(), hwtrace::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Annotation<'r> {
    listings: Vec<Listing<'r>>,
    events: Vec<Event>,
    other_events: Vec<Event>,
    gaps: GapTally,
}

impl<'r> Annotation<'r> {
    /// Counts a query's rows in the functions of these raw or demangled names.
    ///
    /// A C++ name needs no parameters. Of several events, the first that has such rows is counted.
    pub fn new(query: &Query<'r>, names: &[impl AsRef<str>], weight: Weight) -> Self {
        let recording = query.recording();
        let names = Vec::from_iter(names.iter().map(AsRef::as_ref));
        let init = || Counter::new(recording, &names);
        let (counters, gaps) = if query.is_of_flow() {
            query.fold_edges(
                || (vec![init()], GapTally::default()),
                |(counters, _), edge| counters[0].add_edge(edge),
                |(_, gaps), gap| gaps.add(gap),
                |(counters, mut gaps), (others, more)| {
                    gaps.merge(&more);
                    (count::concat(counters, others), gaps)
                },
            )
        } else {
            let step = |counter: &mut Counter<'_, 'r>, row: &Row| {
                let event = Some(Event::of(row, recording));
                if let Some(cost) = row.ip().and_then(|ip| counter.cost(event, ip)) {
                    cost.add_row(row, weight);
                }
            };
            count::fold(query, init, step, |counter| counter)
        };
        let costs = Vec::from_iter(counters.into_iter().flat_map(|counter| counter.costs));
        let weights =
            costs.iter().filter_map(|((event, _), cost)| Some(((*event)?, cost.weight())));
        let weights = Weights::new(recording, weights);
        let events = weights.main();

        #[allow(clippy::mutable_key_type, reason = "a symbol is hashed by its place in its table")]
        let mut functions = FxHashMap::<_, (Address, BTreeMap<u64, Cost>)>::default();
        for ((event, place), cost) in costs {
            if event.is_none_or(|event| events.contains(&event)) {
                let (start, costs) =
                    functions.entry(place.symbol).or_insert((place.start, BTreeMap::new()));
                *start = place.start.max(*start);
                *costs.entry(place.offset).or_default() += &cost;
            }
        }
        let listing = |(symbol, (start, costs))| Listing::new(recording, symbol, start, costs);
        let mut listings = Vec::from_iter(functions.into_iter().map(listing));
        listings.sort_by_key(|it| (Reverse(it.cost.weight()), it.function, it.start));
        Self { listings, events, other_events: weights.others(), gaps }
    }

    /// One for each function of the names that has any row, the heaviest first.
    pub fn listings(&self) -> &[Listing<'r>] {
        &self.listings
    }

    /// The event that was counted, on each PMU of a hybrid CPU. There is none for flow.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The events that also have rows in the functions, and were left out.
    pub fn other_events(&self) -> &[Event] {
        &self.other_events
    }

    /// The gaps that lay among the rows.
    pub fn gaps(&self) -> &GapTally {
        &self.gaps
    }
}

/// One function of an [`Annotation`].
#[derive(Clone, Debug)]
pub struct Listing<'r> {
    function: Function<'r>,
    start: Address,
    instructions: Vec<ListedInstruction>,
    cost: Cost,
}

impl<'r> Listing<'r> {
    fn new(
        recording: &'r Recording<'r>,
        symbol: Symbol<'r>,
        start: Address,
        mut costs: BTreeMap<u64, Cost>,
    ) -> Self {
        let function = Function::at(recording, Some(start));
        let arch = function.binary().and_then(Binary::arch).or_else(|| recording.arch());
        let size = symbol.size().unwrap_or(0).min(MAX_LISTED_BYTES);
        let code = arch.and_then(InstructionSet::of).into_iter();
        let code = code.flat_map(|set| Instruction::starting_at(recording, start, set));
        let code = code.map(|it| (it.address().value().wrapping_sub(start.value()), it));
        let code = BTreeMap::from_iter(code.take_while(|&(offset, _)| offset < size));

        let mut total = Cost::default();
        for cost in costs.values() {
            total += cost;
        }
        let offsets = BTreeSet::from_iter(code.keys().chain(costs.keys()).copied());
        let instructions = offsets.into_iter().map(|offset| {
            let link_address = LinkAddress(symbol.address().0.wrapping_add(offset));
            ListedInstruction {
                offset,
                instruction: code.get(&offset).copied(),
                frames: function.binary().map_or_else(Vec::new, |it| it.frames(link_address)),
                cost: costs.remove(&offset).unwrap_or_default(),
            }
        });
        Self { function, start, instructions: instructions.collect(), cost: total }
    }

    /// The function.
    pub fn function(&self) -> Function<'r> {
        self.function
    }

    /// All its instructions in order of address. Without its code, only those that have a weight.
    pub fn instructions(&self) -> &[ListedInstruction] {
        &self.instructions
    }

    /// Each source file and line, with the cost of all its instructions, the heaviest first.
    pub fn lines(&self) -> Vec<((&str, u32), Cost)> {
        let mut lines = BTreeMap::<_, Cost>::new();
        for row in &self.instructions {
            if let Some(line) = row.line() {
                *lines.entry(line).or_default() += &row.cost;
            }
        }
        let mut lines = Vec::from_iter(lines);
        lines.sort_by_key(|(_, cost)| Reverse(cost.weight()));
        lines
    }

    /// The cost of the whole function, without that of its callees.
    pub fn cost(&self) -> &Cost {
        &self.cost
    }
}

/// One instruction of a [`Listing`].
#[derive(Clone, Debug)]
pub struct ListedInstruction {
    offset: u64,
    instruction: Option<Instruction>,
    frames: Vec<Frame>,
    cost: Cost,
}

impl ListedInstruction {
    /// Its distance from the function's start.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Its encoding, if there is the code and that is of x86, arm64 or RISC-V.
    pub fn instruction(&self) -> Option<&Instruction> {
        self.instruction.as_ref()
    }

    /// Its source line and the inlined calls that lead to it, innermost first.
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// The file and line of the innermost of those.
    pub fn line(&self) -> Option<(&str, u32)> {
        self.frames.first().and_then(|frame| frame.file().zip(frame.line()))
    }

    /// What it cost.
    pub fn cost(&self) -> &Cost {
        &self.cost
    }
}

/// An instruction of a wanted function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place<'r> {
    symbol: Symbol<'r>,
    start: Address,
    offset: u64,
}

/// One thread's costs.
struct Counter<'n, 'r> {
    recording: &'r Recording<'r>,
    names: &'n [&'n str],
    canonical: Places<'r>,
    places: Cache<Address, Option<Place<'r>>>,
    costs: FxHashMap<(Option<Event>, Place<'r>), Cost>,
}

impl<'n, 'r> Counter<'n, 'r> {
    fn new(recording: &'r Recording<'r>, names: &'n [&'n str]) -> Self {
        let (canonical, places) = (Places::new(recording), Cache::new());
        Self { recording, names, canonical, places, costs: FxHashMap::default() }
    }

    #[inline]
    fn place(&mut self, ip: Address) -> Option<Place<'r>> {
        self.places.memo(self.canonical.of(ip), |ip| {
            let location = self.recording.locate(ip)?;
            let (symbol, offset) = (location.symbol()?, location.offset()?);
            let start = ip.with_value(ip.value().wrapping_sub(offset));
            self.names.iter().any(|name| symbol.is_named(name)).then_some(Place {
                symbol,
                start,
                offset,
            })
        })
    }

    #[inline]
    fn cost(&mut self, event: Option<Event>, ip: Address) -> Option<&mut Cost> {
        let place = self.place(ip)?;
        Some(self.costs.entry((event, place)).or_default())
    }

    fn add_edge(&mut self, edge: &EdgeCount) {
        let mut ends = [edge.start(), edge.ip()].into_iter().flatten();
        if edge.instructions() == 0 || !ends.any(|end| self.place(end).is_some()) {
            return;
        }
        for instruction in Instruction::of_edge(self.recording, edge).unwrap_or_default() {
            if let Some(cost) = self.cost(None, instruction.address()) {
                cost.add_executions(edge.count());
            }
        }
    }
}

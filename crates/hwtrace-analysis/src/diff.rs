//! Compares two profiles by name.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hwtrace::{Cpu, MemorySource};

use crate::events::Event;
use crate::function::Function;
use crate::profile::{Entry, NamedThread, Profile, SourceLine, Totals, Variable};
use crate::weight::Weight;

/// How many standard deviations a change must be. Chance alone does that to one row in 370.
const DEVIATIONS: f64 = 3.0;
/// What compilers append to the copies and parts of a function, each perhaps with a number.
const CLONES: [&str; 7] =
    [".constprop", ".isra", ".part", ".cold", ".llvm", ".lto_priv", ".__uniq"];

/// How one row differs between two profiles.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change<'r, K> {
    /// Its key in the new profile, or else in the old.
    pub key: K,
    /// The name of its event in the new profile.
    pub event: Option<&'r str>,
    /// The row as it was.
    pub old: Side,
    /// The row as it is.
    pub new: Side,
    /// Whether sampling alone would seldom make so great a change: it is at least three standard
    /// deviations of counts that are Poisson. Flow counts exactly, so there any change is.
    pub is_significant: bool,
}

/// A row in one of two profiles. All is 0 if that lacks it.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Side {
    /// What it weighs.
    pub weight: u64,
    /// Its part of its event's weight, from 0 to 1.
    pub share: f64,
    /// What its rows add up to.
    pub totals: Totals,
}

/// Two profiles side by side, matched by names that outlast a rebuild or a change of host.
///
/// - A binary goes by its file name, less a library's version or Cargo's hash. Those that only one
///   profile has count as one, so that `app-old` meets `app-new`.
/// - A symbol goes by its demangled name, less a suffix such as `.constprop.0` or `.cold`.
/// - A line goes by its function, its file name and its number, and a thread by its name.
/// - An event goes by its name, less its modifiers. If no names agree, the first of each are paired.
///
/// ```
/// use hwtrace_analysis::{Diff, Profiler};
/// # let bytes = hwtrace_testkit::demo().bytes();
/// # let [old, new] = [(); 2].map(|()| hwtrace::Recording::from_bytes(&bytes).unwrap());
///
/// let [old, new] = [&old, &new].map(|it| Profiler::new(&it.query()).functions());
/// let changes = Diff::new(old, new).changes;
/// for change in changes.iter().filter(|it| it.is_significant) {
///     println!("{:?}: {} to {}", change.key.symbol(), change.old.weight, change.new.weight);
/// }
/// # assert!(!changes.is_empty() && changes.iter().all(|it| it.old.weight == it.new.weight));
/// # assert!(changes.iter().all(|it| !it.is_significant));
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diff<'r, K> {
    /// Each pair of events in turn, with its largest change of weight first.
    pub changes: Vec<Change<'r, K>>,
    /// The events that were compared, old and new.
    pub events: Vec<[Event; 2]>,
    /// The old and the new events that have no partner in the same unit.
    pub unpaired: [Vec<Event>; 2],
}

impl<'r, K: Comparable<'r>> Diff<'r, K> {
    /// Compares all the rows that are left in each.
    pub fn new(old: Profile<'r, K>, new: Profile<'r, K>) -> Self {
        let (recording, scale) = (new.recording, new.scale.clone());
        let mut events = pair_events(&old, &new);
        let order = [&old, &new].map(|profile| profile.events().to_vec());
        let sides = [old, new].map(Vec::from_iter);
        let is_flow = |side: &[Entry<K>]| side.first().map(|it| it.totals.instructions().is_some());
        if is_flow(&sides[0]) != is_flow(&sides[1]) {
            events.clear();
        }
        // With nothing on one side, all on the other has come or gone.
        if sides.iter().any(Vec::is_empty) {
            events = order.concat().into_iter().map(|event| [event; 2]).collect();
        }
        let [old_binaries, new_binaries] = sides.each_ref().map(|side| {
            BTreeSet::from_iter(side.iter().filter_map(|it| it.key.lasting_name().binary))
        });

        let mut rows = BTreeMap::<_, (Option<K>, [Side; 2])>::new();
        for (side, entries) in sides.into_iter().enumerate() {
            for entry in entries {
                let Some(pair) = events.iter().position(|it| it[side] == entry.event) else {
                    continue;
                };
                let mut name = entry.key.lasting_name();
                let is_common = |it: &&str| old_binaries.contains(it) && new_binaries.contains(it);
                if name.symbol.is_some() {
                    name.binary = name.binary.filter(is_common);
                }
                let (key, both) = rows.entry((pair, name)).or_default();
                let sum = &mut both[side];
                if sum.totals == Totals::default() {
                    *key = Some(entry.key);
                }
                sum.weight = sum.weight.saturating_add(entry.weight);
                sum.share += entry.share;
                sum.totals += entry.totals;
            }
        }
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|&((pair, _), (_, [old, new]))| {
            (pair, Reverse(old.weight.abs_diff(new.weight)))
        });
        let changes = rows.into_iter().filter_map(|((pair, _), (key, [old, new]))| {
            let event = events[pair][1];
            let is_significant = is_significant(old, new, scale.weight(event));
            let event = if order[1].contains(&event) { event.name(recording) } else { None };
            Some(Change { key: key?, event, old, new, is_significant })
        });
        let changes = changes.collect();
        let unpaired = [0, 1].map(|side| {
            let is_unpaired = |event: &Event| events.iter().all(|pair| pair[side] != *event);
            order[side].iter().copied().filter(is_unpaired).collect()
        });
        Self { changes, events, unpaired }
    }
}

fn pair_events<'r, K>(old: &Profile<'r, K>, new: &Profile<'r, K>) -> Vec<[Event; 2]> {
    let same_unit = |&[one, other]: &[Event; 2]| old.weight(one) == new.weight(other);
    let mut pairs = Vec::<[Event; 2]>::new();
    let spellings: [fn(&str) -> &str; 2] = [|name| name, without_modifiers];
    for name in spellings {
        for &one in old.events() {
            let wanted = one.name(old.recording).map(name);
            let named = new.events().iter().filter(|it| it.name(new.recording).map(name) == wanted);
            let is_free =
                |pair: &[Event; 2]| pairs.iter().all(|it| it[0] != pair[0] && it[1] != pair[1]);
            let pair = named.map(|&other| [one, other]).filter(same_unit).find(is_free);
            pairs.extend(pair);
        }
    }
    if pairs.is_empty() {
        let firsts = old.events().first().zip(new.events().first());
        pairs.extend(firsts.map(|(&one, &other)| [one, other]).filter(same_unit));
    }
    pairs.sort_by_key(|pair| new.events().iter().position(|&event| event == pair[1]));
    pairs
}

/// `cycles` of `cycles:u`, and `cpu/cycles` of `cpu/cycles/u`. A tracepoint's name stays whole.
fn without_modifiers(name: &str) -> &str {
    let are_modifiers = |text: &str| text.chars().all(|c| "ukhIGHpPSDWeb".contains(c));
    name.rsplit_once([':', '/']).filter(|(_, rest)| are_modifiers(rest)).map_or(name, |it| it.0)
}

fn is_significant(old: Side, new: Side, weight: Weight) -> bool {
    let change = old.weight.abs_diff(new.weight) as f64;
    if old.totals.samples() + new.totals.samples() == 0 {
        return change > 0.0;
    }
    // The count of samples varies by its root. Latencies also vary, by about as much as their mean.
    let variance = |it: Side| (it.weight as f64).powi(2) / it.totals.samples().max(1) as f64;
    let spread = if weight == Weight::Latency { 2.0 } else { 1.0 };
    change > 0.0 && change.powi(2) >= DEVIATIONS.powi(2) * spread * (variance(old) + variance(new))
}

/// The key of a view that a [`Diff`] can match. Addresses and ids do not last, so the others cannot be.
pub trait Comparable<'r>: sealed::Named<'r> {}

impl<'r, K: sealed::Named<'r>> Comparable<'r> for K {}

mod sealed {
    pub trait Named<'r> {
        fn lasting_name(&self) -> Name<'r>;
    }

    #[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Name<'r> {
        pub(super) binary: Option<&'r str>,
        pub(super) symbol: Option<&'r str>,
        pub(super) file: Option<Box<str>>,
        pub(super) number: Option<u32>,
    }
}

use sealed::{Name, Named};

impl<'r> Name<'r> {
    fn of_symbol(dso: Option<&'r str>, symbol: Option<&'r str>) -> Self {
        Self { binary: dso.map(binary_name), symbol: symbol.map(symbol_name), ..Self::default() }
    }

    fn of_number(number: Option<u32>) -> Self {
        Self { number, ..Self::default() }
    }
}

impl<'r> Named<'r> for Function<'r> {
    fn lasting_name(&self) -> Name<'r> {
        Name::of_symbol(self.dso(), self.symbol())
    }
}

impl<'r> Named<'r> for SourceLine<'r> {
    fn lasting_name(&self) -> Name<'r> {
        let file = self.file.as_deref().map(|path| file_name(path).into());
        Name { file, number: self.line, ..self.function.lasting_name() }
    }
}

impl<'r> Named<'r> for Variable<'r> {
    fn lasting_name(&self) -> Name<'r> {
        Name::of_symbol(self.dso, self.name)
    }
}

impl<'r> Named<'r> for NamedThread<'r> {
    fn lasting_name(&self) -> Name<'r> {
        Name { symbol: self.comm, ..Name::default() }
    }
}

/// A binary.
impl<'r> Named<'r> for Option<&'r str> {
    fn lasting_name(&self) -> Name<'r> {
        Name::of_symbol(*self, None)
    }
}

impl<'r> Named<'r> for Option<Cpu> {
    fn lasting_name(&self) -> Name<'r> {
        Name::of_number(self.map(|cpu| cpu.0))
    }
}

/// A node.
impl<'r> Named<'r> for Option<u32> {
    fn lasting_name(&self) -> Name<'r> {
        Name::of_number(*self)
    }
}

impl<'r> Named<'r> for MemorySource {
    fn lasting_name(&self) -> Name<'r> {
        Name::of_number(Some(*self as u32))
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn binary_name(path: &str) -> &str {
    let name = file_name(path.strip_suffix(" (deleted)").unwrap_or(path));
    let name = name.find(".so.").map_or(name, |at| &name[..at + 3]);
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|it| it.is_ascii_hexdigit());
    name.rsplit_once('-').filter(|(_, rest)| is_hash(rest)).map_or(name, |it| it.0)
}

fn symbol_name(name: &str) -> &str {
    let name = name.split(" [clone ").next().unwrap_or(name);
    let ends_name = |at: usize, suffix: &str| {
        name[at + suffix.len()..].chars().next().is_none_or(|next| next == '.')
    };
    let starts = CLONES.iter().filter_map(|it| name.find(it).filter(|&at| ends_name(at, it)));
    &name[..starts.min().unwrap_or(name.len())]
}

#[cfg(test)]
mod tests {
    use super::{binary_name, symbol_name, without_modifiers};

    #[test]
    fn names_lose_only_what_a_rebuild_changes() {
        let paths = ["/usr/lib/libz.so.1.3", "/t/app-0123456789abcdef", "/bin/my-app (deleted)"];
        assert_eq!(paths.map(binary_name), ["libz.so", "app", "my-app"]);
        let symbols = ["f.part.0.isra.3", "g(int) [clone .cold]", "h.llvm.123", "main.partition"];
        assert_eq!(symbols.map(symbol_name), ["f", "g(int)", "h", "main.partition"]);
        let events = ["cycles:Pu", "cpu/cycles/k", "sched:sched_switch"];
        assert_eq!(events.map(without_modifiers), ["cycles", "cpu/cycles", "sched:sched_switch"]);
    }
}

//! Cache lines that cores pass to and fro. One pass ranks them, and another sees who touches them.

mod census;
pub(super) mod lines;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hwtrace::symbols::{Binary, LinkAddress};
use hwtrace::{Address, FileKind, Query, Recording, Tid};

use super::origin::Origins;
use super::ranking::in_batches;
use super::{Ranking, needs};
use crate::Cell;
use crate::count::{fold, merge_counts};
use crate::events::Event;
use crate::table::{Fields, TextColumn};
use census::Census;
use lines::{Accesses, Geometry, Line, Touch, Touches, Watch};

pub(super) const KEYS: [&str; 13] = [
    "cache_line",
    "pid",
    "dso",
    "variable",
    "variable_count",
    "sharing",
    "threads",
    "peer_loads",
    "loads",
    "stores",
    "total_latency",
    "accesses",
    "peer_period",
];
pub(super) const FALSE: &str = "false sharing";
/// How many lines are watched at once.
const BATCH: usize = 32 << 10;

pub(super) fn rank<'r>(query: &Query<'r>, top: usize) -> Ranking<'r> {
    let recording = query.recording();
    let Census { lines, events, has_sources, has_sampled_stores, note, gaps } = Census::take(query);
    let mut ranked = Vec::from_iter(lines);
    ranked.sort_unstable_by_key(lines::order);
    let note = ranked.is_empty().then(|| needs::peers(recording, has_sources)).or(note);
    let lacks_stores = !(ranked.is_empty() || has_sampled_stores || needs::is_spe(recording));
    let stores = needs::stores(recording).or(lacks_stores.then_some(needs::SAMPLED_STORES));

    let query = query.clone();
    let rows = in_batches(ranked, top, BATCH, move |batch| {
        let lines: Vec<_> = batch.iter().map(|&(line, _)| line).collect();
        describe(recording, &lines, watch(&query, &lines, |event| events.contains(&event)))
    });
    let ranking = Ranking::new(&KEYS, rows, gaps).with_text(text());
    ranking.with_note(note).with_note(stores)
}

/// Every access to these lines that the wanted events sampled.
pub(super) fn watch(
    query: &Query<'_>,
    lines: &[Line],
    is_wanted: impl Fn(Event) -> bool + Sync,
) -> Touches {
    let recording = query.recording();
    let watch = Watch::new(Geometry::of(recording), lines.iter().copied());
    let ((_, touches), _) = fold(
        query,
        <(Origins, Touches)>::default,
        #[inline(always)]
        |(origins, touches), row| match row.as_spe() {
            _ if !is_wanted(Event::of(row, recording)) => {}
            Some(op) => watch.see(op, origins.of(op).is_peer_load, touches),
            None => watch.see_sample(row, touches),
        },
        |one, other| (one.0, merge_counts(one.1, other.1)),
    );
    touches
}

/// The rows of these lines.
pub(super) fn describe(
    recording: &Recording<'_>,
    lines: &[Line],
    touches: Touches,
) -> Vec<Vec<Cell>> {
    let mut touches = Vec::from_iter(touches);
    touches.sort_unstable_by_key(|(touch, _)| touch.line);
    let row = |&line: &Line| {
        let rest = &touches[touches.partition_point(|(touch, _)| touch.line < line)..];
        row(recording, line, &rest[..rest.partition_point(|(touch, _)| touch.line == line)])
    };
    lines.iter().map(row).collect()
}

/// A binary as it was loaded.
///
/// Mappings of data are seldom recorded, and most of `.bss` is anonymous memory. But a binary's data
/// lies as far from its link addresses as its code does, so an instruction places the variables too.
#[derive(Clone, Copy)]
struct Image<'r> {
    dso: &'r str,
    binary: &'r Binary,
    bias: u64,
}

impl<'r> Image<'r> {
    /// The instruction's binary, if that holds the data too.
    fn holding(recording: &'r Recording<'_>, touch: &Touch) -> Option<Self> {
        let (ip, code) = (touch.ip?, recording.locate(touch.ip)?);
        let (bias, file) = (ip.value().wrapping_sub(code.link_address()?.0), code.file());
        let image = Self { dso: file.name(), binary: recording.binary(file).ok()?, bias };
        let is_program = file.kind() == FileKind::User;
        image.variable(touch.address).filter(|_| is_program).map(|_| image)
    }

    fn variable(self, address: Address) -> Option<(&'r str, u64)> {
        let address = address.value().wrapping_sub(self.bias);
        let symbol = self.binary.symbol(LinkAddress(address))?;
        Some((symbol.name(), address.wrapping_sub(symbol.address().0)))
    }
}

/// One thread's use of one offset, in one function.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct User<'r> {
    offset: u64,
    tid: Option<Tid>,
    comm: Option<&'r str>,
    symbol: Option<&'r str>,
    variable: Option<(&'r str, u64)>,
    dso: Option<&'r str>,
}

impl<'r> User<'r> {
    fn new(recording: &'r Recording<'_>, touch: &Touch, image: Option<Image<'r>>) -> Self {
        let name = |address: Option<Address>| recording.symbol(address).map(|it| it.name());
        let place = recording.locate(touch.address);
        let mapped = place.and_then(|place| Some((place.symbol()?.name(), place.offset()?)));
        let unmapped = image.filter(|_| mapped.is_none());
        Self {
            offset: touch.address.value() - touch.line.address,
            tid: touch.thread.map(|thread| thread.tid()),
            comm: recording.thread_name(touch.thread),
            symbol: name(touch.ip),
            variable: mapped.or_else(|| unmapped?.variable(touch.address)),
            dso: unmapped.map(|image| image.dso).or(place.map(|place| place.file().name())),
        }
    }

    fn details(&self, accesses: &Accesses) -> Vec<(&'static str, Cell)> {
        vec![
            ("offset", self.offset.into()),
            ("variable", self.variable.map(|(name, _)| name).into()),
            ("variable_offset", self.variable.map(|(_, offset)| offset).into()),
            ("tid", self.tid.map(|tid| tid.0).into()),
            ("comm", self.comm.into()),
            ("symbol", self.symbol.into()),
            ("peer_loads", accesses.peer_loads.into()),
            ("loads", accesses.loads.into()),
            ("stores", accesses.stores.into()),
        ]
    }
}

fn row(recording: &Recording<'_>, line: Line, touches: &[(Touch, Accesses)]) -> Vec<Cell> {
    let (mut users, mut all) = (BTreeMap::<_, Accesses>::new(), Accesses::default());
    let image = touches.iter().find_map(|(touch, _)| Image::holding(recording, touch));
    for (touch, accesses) in touches {
        *users.entry(User::new(recording, touch, image)).or_default() += *accesses;
        all += *accesses;
    }
    let mut users = Vec::from_iter(users);
    let threads = |users: &[(User<'_>, Accesses)]| {
        BTreeSet::from_iter(users.iter().filter_map(|(user, _)| user.tid)).len() as u64
    };
    let is_true = users
        .chunk_by(|one, other| one.0.offset == other.0.offset)
        .any(|users| threads(users) > 1 && users.iter().any(|(_, accesses)| accesses.stores > 0));

    users.sort_by_key(|(_, it)| Reverse((it.peer_period, it.peer_loads + it.stores, it.loads)));
    let variables = || users.iter().filter_map(|(user, _)| Some(user.variable?.0));
    vec![
        Cell::Address(line.address),
        line.pid.known().map(|pid| pid.0).into(),
        users.iter().find_map(|(user, _)| user.dso).into(),
        variables().next().into(),
        (BTreeSet::from_iter(variables()).len() as u64).into(),
        if is_true { "true" } else { "false" }.into(),
        threads(&users).into(),
        all.peer_loads.into(),
        all.loads.into(),
        all.stores.into(),
        all.latency.into(),
        Cell::Details(users.iter().map(|(user, accesses)| user.details(accesses)).collect()),
        (all.peer_period > 0).then_some(all.peer_period).into(),
    ]
}

/// People are told of false sharing only where the samples show two threads and a store.
pub(super) fn verdict(row: Fields<'_>) -> Option<&'static str> {
    Some(match (row.text("sharing")?, row.number("threads")?, row.number("stores")?) {
        ("true", ..) => "true sharing",
        (_, 0 | 1, _) => "one thread seen",
        (_, _, 0) => "no stores seen",
        _ => FALSE,
    })
}

/// The busiest variable in a line, or else the mapping that holds it.
pub(super) fn subject(row: Fields<'_>) -> Option<String> {
    match (row.text("variable"), row.number("variable_count")?) {
        (Some(name), count @ 2..) => Some(format!("{name} and {} more", count - 1)),
        (name, _) => name.or(row.text("dso")).map(str::to_owned),
    }
}

fn text() -> Vec<TextColumn> {
    let field = |row: Fields<'_>| {
        Some(format!("{}+{}", row.text("variable")?, row.number("variable_offset")?))
    };
    let accesses = vec![
        TextColumn::Key("offset"),
        TextColumn::Phrase("field", field).lesser(),
        TextColumn::Key("tid"),
        TextColumn::Key("comm").spare(),
        TextColumn::Key("loads"),
        TextColumn::Key("stores"),
        TextColumn::Titled("function", "symbol"),
    ];
    vec![
        TextColumn::Titled("peer period", "peer_period").spare(),
        TextColumn::Titled("peer loads", "peer_loads"),
        TextColumn::Phrase("verdict", |row| verdict(row).map(str::to_owned)),
        TextColumn::Phrase("variable", subject),
        TextColumn::Titled("cache line", "cache_line"),
        TextColumn::Key("threads").lesser(),
        TextColumn::Key("pid").spare(),
        TextColumn::Details("accesses", accesses),
    ]
}

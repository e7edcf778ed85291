//! The rows of the view: each line's variables, its users, and whether they share it falsely.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hwtrace::symbols::{Binary, LinkAddress};
use hwtrace::{Address, FileKind, Query, Recording, Tid};

use super::lines::{self, Access, Contended, Counts, Line};
use super::peer_loads::PeerLoads;
use crate::events::Event;
use crate::spill::Spill;
use crate::table::{Cell, Fields, TextColumn};
use crate::views::needs;
use crate::views::ranking::Ranking;

pub(crate) const KEYS: [&str; 13] = [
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
pub(crate) const FALSE: &str = "false sharing";

pub(crate) fn rank<'r>(query: &Query<'r>, spill: &'r Spill, top: usize) -> Ranking<'r> {
    let recording = query.recording();
    let PeerLoads { lines, watch, loading, storing, has_sources, has_sampled_stores, note, gaps } =
        PeerLoads::count(query, spill, top);
    let note = (lines == 0).then(|| needs::peers(recording, has_sources)).or(note);
    let lacks_stores = !(lines == 0 || has_sampled_stores || needs::is_spe(recording));
    let stores = needs::stores(recording).or(lacks_stores.then_some(needs::SAMPLED_STORES));

    let accesses = (lines > 0).then(|| {
        watch.pass(query, spill, |row| {
            let event = Event::of(row, recording);
            let ranks = loading.contains(&event);
            (ranks || storing.contains(&event)).then_some(ranks)
        })
    });
    let mut ranked = lines::contended(query, spill, accesses.unwrap_or_default());
    let rows = (0..lines).map(move |_| ranked.next().map_or(Vec::new(), |it| row(recording, &it)));
    let ranking = Ranking::new(&KEYS, rows, gaps).with_text(text());
    ranking.with_note(note).with_note(stores)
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
    fn holding(recording: &'r Recording<'_>, access: &Access) -> Option<Self> {
        let (ip, code) = (access.ip?, recording.locate(access.ip)?);
        let (bias, file) = (ip.value().wrapping_sub(code.link_address()?.0), code.file());
        let image = Self { dso: file.name(), binary: code.binary()?, bias };
        let is_program = file.kind() == FileKind::User;
        image.variable(access.address).filter(|_| is_program).map(|_| image)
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
    fn new(
        recording: &'r Recording<'_>,
        line: Line,
        access: &Access,
        image: Option<Image<'r>>,
    ) -> Self {
        let name = |address: Option<Address>| recording.symbol(address).map(|it| it.name());
        let place = recording.locate(access.address);
        let mapped = place.and_then(|place| Some((place.symbol()?.name(), place.offset()?)));
        let unmapped = image.filter(|_| mapped.is_none());
        Self {
            offset: access.address.value() - line.address,
            tid: access.thread.map(|thread| thread.tid()),
            comm: recording.thread_name(access.thread),
            symbol: name(access.ip),
            variable: mapped.or_else(|| unmapped?.variable(access.address)),
            dso: unmapped.map(|image| image.dso).or(place.map(|place| place.file().name())),
        }
    }

    fn details(&self, counts: &Counts) -> Vec<(&'static str, Cell)> {
        vec![
            ("offset", self.offset.into()),
            ("variable", self.variable.map(|(name, _)| name).into()),
            ("variable_offset", self.variable.map(|(_, offset)| offset).into()),
            ("tid", self.tid.map(|tid| tid.0).into()),
            ("comm", self.comm.into()),
            ("symbol", self.symbol.into()),
            ("peer_loads", counts.peer_loads.into()),
            ("loads", counts.loads.into()),
            ("stores", counts.stores.into()),
        ]
    }
}

pub(crate) fn row(recording: &Recording<'_>, contended: &Contended) -> Vec<Cell> {
    let Contended { line, accesses, .. } = contended;
    let (mut users, mut all) = (BTreeMap::<_, Counts>::new(), Counts::default());
    let image = accesses.iter().find_map(|(access, _)| Image::holding(recording, access));
    for (access, counts) in accesses {
        *users.entry(User::new(recording, *line, access, image)).or_default() += *counts;
        all += *counts;
    }
    let mut users = Vec::from_iter(users);
    let threads = |users: &[(User<'_>, Counts)]| {
        BTreeSet::from_iter(users.iter().filter_map(|(user, _)| user.tid)).len() as u64
    };
    let is_true = users
        .chunk_by(|one, other| one.0.offset == other.0.offset)
        .any(|users| threads(users) > 1 && users.iter().any(|(_, counts)| counts.stores > 0));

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
        Cell::Details(users.iter().map(|(user, counts)| user.details(counts)).collect()),
        (all.peer_period > 0).then_some(all.peer_period).into(),
    ]
}

/// People are told of false sharing only where the samples show two threads and a store.
pub(crate) fn verdict(row: Fields<'_>) -> Option<&'static str> {
    Some(match (row.text("sharing")?, row.number("threads")?, row.number("stores")?) {
        ("true", ..) => "true sharing",
        (_, 0 | 1, _) => "one thread seen",
        (_, _, 0) => "no stores seen",
        _ => FALSE,
    })
}

/// The busiest variable in a line, or else the mapping that holds it.
pub(crate) fn subject(row: Fields<'_>) -> Option<String> {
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

//! Functions, by their SPE records and samples.

use hwtrace::{Address, Query, Recording, Row};

use super::{Ranking, profile};
use crate::Cell;

pub(super) const KEYS: [&str; 2] = ["dso", "symbol"];

type Name<'r> = (Option<&'r str>, Option<&'r str>);

pub(super) fn rank<'r>(query: &Query<'r>) -> Ranking<'r> {
    let recording = query.recording();
    let counts = profile::count(query, Row::ip, |ip| name(recording, ip));
    profile::rank(recording, counts, KEYS, cells)
}

pub(super) fn name<'r>(recording: &'r Recording<'r>, address: Option<Address>) -> Name<'r> {
    let location = recording.locate(address);
    let symbol = location.and_then(|location| location.symbol());
    (location.map(|location| location.file().name()), symbol.map(|symbol| symbol.name()))
}

pub(super) fn cells((dso, symbol): Name<'_>) -> [Cell; 2] {
    [dso.into(), symbol.into()]
}

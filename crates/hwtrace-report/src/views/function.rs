//! Functions, by their SPE records and samples.

use hwtrace::{Query, Row};

use super::{Ranking, profile};

pub(super) fn rank<'r>(query: &Query<'r>) -> Ranking<'r> {
    let recording = query.recording();
    let name = |ip| {
        let location = recording.locate(ip);
        let symbol = location.and_then(|location| location.symbol());
        (location.map(|location| location.file().name()), symbol.map(|symbol| symbol.name()))
    };
    let counts = profile::count(query, Row::ip, name);
    profile::rank(recording, counts, ["dso", "symbol"], |(dso, symbol)| [dso.into(), symbol.into()])
}

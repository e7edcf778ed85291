//! The table of taken branches.

use hwtrace::{Address, Recording};
use hwtrace_analysis::{Edge, Entry, Profile};

use super::ranking::Ranking;
use super::site;
use crate::table::{Fields, TextColumn};
use crate::{Cell, notes};

pub(super) fn table<'r>(
    recording: &'r Recording<'r>,
    profile: Profile<'r, Edge, ()>,
) -> Ranking<'r> {
    let row = |entry: Entry<Edge, ()>| {
        let (edge, count) = (entry.key(), entry.weight());
        let ends = [edge.ip(), edge.target()];
        let unnamed =
            ends.map(|end| recording.dso_offset(end.filter(|&it| recording.symbol(it).is_none())));
        let ends = ends.into_iter().flat_map(|address| {
            let location = recording.locate(address);
            [
                Cell::Address(address.map_or(0, Address::value)),
                location.and_then(|location| Some(location.symbol()?.name())).into(),
                location.and_then(|location| location.offset()).into(),
                location.map(|location| location.file().name()).into(),
            ]
        });
        let dso_offsets = unnamed.map(|offset| offset.map(Cell::Address).into());
        (
            ends.chain([edge.kind().name().into(), count.into()]).chain(dso_offsets).collect(),
            Vec::new(),
        )
    };
    let keys = [
        ["ip", "symbol", "offset", "dso"],
        ["target", "target_symbol", "target_offset", "target_dso"],
    ];
    Ranking::of_profile(
        &[keys.as_flattened(), &["type", "count", "dso_offset", "target_dso_offset"]].concat(),
        profile,
        row,
    )
    .with_text(vec![
        TextColumn::Key("count"),
        TextColumn::Key("type"),
        TextColumn::Computed("from", |row| end(row, "ip", "")),
        TextColumn::Computed("to", |row| end(row, "target", "target_")),
        TextColumn::Key("dso").low_priority(),
    ])
    .with_note((!recording.has_flow()).then(notes::no_flow))
}

fn end(row: Fields<'_>, address: &str, prefix: &str) -> Option<String> {
    let address = || Some(format!("{:#x}", row.number(address).filter(|&it| it != 0)?));
    site::place(row, prefix).or_else(address)
}

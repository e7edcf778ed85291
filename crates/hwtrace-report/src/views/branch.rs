//! The table of branches and their mispredictions.

use hwtrace::Recording;
use hwtrace_analysis::{Entry, Predictions, Profile, Site};

use super::profile::ratio;
use super::ranking::Ranking;
use super::{needs, site};
use crate::notes;
use crate::table::{Figure, TextColumn};

pub(super) fn table<'r>(
    recording: &'r Recording<'r>,
    profile: Profile<'r, Site, Predictions>,
) -> Ranking<'r> {
    let mut text = vec![
        TextColumn::Titled("missed period", "mispredicted_period").low_priority(),
        TextColumn::Key("mispredicted"),
        TextColumn::Key("samples"),
        TextColumn::Titled("miss rate", "miss_rate"),
        TextColumn::Figure(Figure { title: "taken", index: 0, decimals: 1, unit: "%" })
            .medium_priority(),
    ];
    if profile.events().len() > 1 {
        text.push(TextColumn::Key("event"));
    }
    text.extend(site::text("branch"));
    let note = match profile.events() {
        [] => Some(needs::branches(recording)),
        events => notes::ranked_apart(recording, events),
    };
    let row = |entry: Entry<Site, Predictions>| {
        let (&site, it) = (entry.key(), entry.totals());
        let counts = [
            it.samples().into(),
            it.mispredicted().into(),
            ratio(it.miss_rate()),
            it.taken().map(|taken| taken.part()).into(),
            it.period().into(),
            it.period().and(it.miss_rate()).map(|missed| missed.part()).into(),
            entry.event().name(recording).into(),
            site::dso_offset(site, recording),
        ];
        let cells = site::cells(site, recording).into_iter().chain(counts).collect();
        (cells, vec![it.taken().map(|taken| 100.0 * taken.fraction())])
    };
    let counts = ["samples", "mispredicted", "miss_rate", "taken", "period", "mispredicted_period"];
    let keys = [&site::KEYS[..], &counts, &["event", "dso_offset"]].concat();
    Ranking::of_profile(&keys, profile, row).with_text(text).with_note(note)
}

//! The table of any view whose measures are [`Totals`].

use hwtrace::Recording;
use hwtrace_analysis::{Entry, Function, Profile, Rate, Totals, Weight};

use super::key::{self, Names};
use super::needs;
use super::ranking::{Ranking, Row};
use crate::table::{Figure, TextColumn};
use crate::{Cell, Note, notes};

pub(super) const MISS_RATES: [&str; 3] = ["l1_miss_rate", "llc_miss_rate", "tlb_miss_rate"];

pub(crate) fn miss_rates(totals: &Totals) -> [Cell; 3] {
    [totals.l1_misses(), totals.llc_misses(), totals.tlb_misses()].map(ratio)
}

pub(crate) fn ratio(rate: Option<Rate>) -> Cell {
    rate.map(|it| Cell::Ratio(it.part(), it.whole())).into()
}

/// The figures of a row's text: [`SHARE`] and [`MEAN`].
pub(super) fn figures<K>(entry: &Entry<K>) -> Vec<Option<f64>> {
    vec![Some(100.0 * entry.share()), entry.totals().mean_latency()]
}

pub(super) const SHARE: Figure = Figure { title: "share", index: 0, decimals: 2, unit: "%" };
pub(super) const MEAN: Figure = Figure { title: "mean latency", index: 1, decimals: 1, unit: "" };

/// What all of a view's tables depend on, other than their rows.
#[derive(Clone, Copy)]
pub(super) struct Context<'r> {
    pub(super) recording: &'r Recording<'r>,
    pub(super) is_of_flow: bool,
    pub(super) weight: Option<Weight>,
}

impl<'r> Context<'r> {
    /// The profile has all functions, since a name depends on whether another row shares it.
    pub(super) fn functions(self, mut profile: Profile<'r, Function<'r>>) -> Ranking<'r> {
        let entries = Vec::from_iter(&mut profile);
        let names = key::functions(entries.iter().map(|entry| *entry.key()));
        self.listed(&profile, entries, names)
    }

    /// Says what is needed, if there are rows but none has a known key.
    pub(super) fn table_or<K: 'r>(
        self,
        mut profile: Profile<'r, K>,
        names: Names<'r, K>,
        is_known: impl Fn(&K) -> bool,
        need: Note,
    ) -> Ranking<'r> {
        let entries = Vec::from_iter(&mut profile);
        let lacks = !entries.is_empty() && !entries.iter().any(|entry| is_known(entry.key()));
        self.listed(&profile, entries, names).with_note(lacks.then_some(need))
    }

    pub(super) fn listed<K: 'r>(
        self,
        profile: &Profile<'r, K>,
        entries: Vec<Entry<K>>,
        names: Names<'r, K>,
    ) -> Ranking<'r> {
        let (keys, text, row) = self.columns(profile, names);
        let rows = entries.into_iter().map(move |entry| Ok(row(entry)));
        let ranking = Ranking::of_rows(&keys, rows, profile.gaps().clone());
        ranking.with_text(text).with_note(self.notes(profile))
    }

    pub(super) fn table<K: 'r>(self, profile: Profile<'r, K>, names: Names<'r, K>) -> Ranking<'r> {
        let (keys, text, row) = self.columns(&profile, names);
        let notes = self.notes(&profile);
        Ranking::of_profile(&keys, profile, row).with_text(text).with_note(notes)
    }

    pub(super) fn columns<K: 'r>(
        self,
        profile: &Profile<'r, K>,
        names: Names<'r, K>,
    ) -> (Vec<&'static str>, Vec<TextColumn>, impl Fn(Entry<K>) -> Row + use<'r, K>) {
        let mut text = vec![TextColumn::Figure(SHARE)];
        let keys = if self.is_of_flow {
            text.extend(["instructions", "calls"].map(TextColumn::Key));
            names.keys_around(&["instructions", "calls"])
        } else {
            text.extend([TextColumn::Key("period").low_priority(), TextColumn::Key("samples")]);
            text.push(TextColumn::Figure(MEAN));
            let titles = ["L1 miss", "LLC miss", "TLB miss"].into_iter().zip(MISS_RATES);
            text.extend(titles.map(|(title, key)| TextColumn::Titled(title, key).low_priority()));
            if profile.events().len() > 1 {
                text.push(TextColumn::Key("event"));
            }
            let counts = ["samples", "period", "total_latency", "event"];
            [&names.keys_around(&counts)[..], &MISS_RATES].concat()
        };
        text.extend(names.text.iter().cloned());
        let row = move |entry: Entry<K>| {
            let it = entry.totals();
            if self.is_of_flow {
                return (
                    names.row(entry.key(), [it.instructions().into(), it.calls().into()]),
                    figures(&entry),
                );
            }
            let event = entry.event().name(self.recording).into();
            let counts =
                [it.samples().into(), it.period().into(), it.total_latency().into(), event];
            let mut cells = names.row(entry.key(), counts);
            cells.extend(miss_rates(it));
            (cells, figures(&entry))
        };
        (keys, text, row)
    }

    pub(super) fn notes<K>(self, profile: &Profile<'r, K>) -> Vec<Note> {
        let (recording, events) = (self.recording, profile.events());
        if self.is_of_flow {
            let is_empty = events.iter().all(|&event| profile.total(event) == 0);
            let mut notes = notes::of_flow(recording, is_empty, profile.gaps());
            if self.weight.is_some() {
                notes.push(notes::flow_has_no_weight());
            }
            return notes;
        }
        let lacks_latencies = self.weight == Some(Weight::Latency)
            && events.iter().all(|&event| profile.weight(event) != Weight::Latency);
        let mut notes = Vec::new();
        if lacks_latencies {
            notes.extend(needs::latencies(recording));
        }
        notes.extend(notes::ranked_apart(recording, events));
        notes
    }
}

//! The table of the members that loads and stores touched.

use hwtrace::Recording;
use hwtrace_analysis::{Entry, Field, FieldFinder, Profile};

use super::key::Names;
use super::needs;
use super::profile::Context;
use super::ranking::Ranking;
use crate::table::{Fields, TextColumn};
use crate::{Cell, Note, Remedy};

pub(super) const KEYS: [&str; 4] = ["type", "field", "field_offset", "field_size"];

pub(super) fn cells(field: Option<&Field>) -> [Cell; KEYS.len()] {
    [
        field.map(Field::type_name).into(),
        field.and_then(Field::member).into(),
        field.map(Field::offset).into(),
        field.and_then(Field::size).into(),
    ]
}

/// Such as `node.next`.
pub(super) fn name(row: Fields<'_>) -> Option<String> {
    let (ty, member) = (row.text("type")?, row.text("field"));
    Some(member.map_or_else(|| ty.to_owned(), |member| format!("{ty}.{member}")))
}

/// The profile has all rows, since it says what share of them has a name.
pub(super) fn table<'r>(
    context: Context<'r>,
    mut profile: Profile<'r, Option<Field>>,
) -> Ranking<'r> {
    let (recording, entries) = (context.recording, Vec::from_iter(&mut profile));
    let mut notes = Vec::new();
    if entries.is_empty() {
        notes.push(needs::addresses(recording));
    }
    for &event in profile.events() {
        let share = |is_counted: fn(&Field) -> bool| {
            let own = entries.iter().filter(|entry| entry.event() == event);
            let counted = own.filter(|entry| entry.key().as_ref().is_some_and(is_counted));
            100.0 * counted.map(Entry::share).fold(0.0, |sum, share| sum + share)
        };
        let (members, types) =
            (share(|it| it.member().is_some()), share(|it| it.member().is_none()));
        let of =
            event.name(recording).filter(|_| profile.events().len() > 1).unwrap_or("the accesses");
        notes.push(Note::new(format!(
            "named {:.1}% of {of}: {members:.1}% by member, and {types:.1}% by type alone",
            members + types
        )));
    }
    if entries.iter().any(|entry| entry.key().is_none()) {
        notes.extend(why_unnamed(recording, entries.iter().all(|entry| entry.key().is_none())));
    }
    let mut names = Names::new(&KEYS, |field: &Option<Field>| cells(field.as_ref()).into());
    names.text = vec![
        TextColumn::Titled("offset", "field_offset").low_priority(),
        TextColumn::Titled("size", "field_size").low_priority(),
        TextColumn::Computed("field", |row| Some(name(row).unwrap_or_else(|| "[unknown]".into()))),
    ];
    context.listed(&profile, entries, names).with_note(notes)
}

fn why_unnamed(recording: &Recording<'_>, is_all: bool) -> Option<Note> {
    if !FieldFinder::new(recording).is_precise() {
        return Some(Note::new(
            "samples that may have skidded name only static data: record with `:pp`, as `perf mem record` does",
        ));
    }
    is_all.then(|| Note::new("members need full DWARF").with(Remedy::ProvideDebugInfo))
}

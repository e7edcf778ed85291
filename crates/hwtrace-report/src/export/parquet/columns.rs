//! The table's columns, which are named as the keys of `script` are. New ones go at the end.

use hwtrace::spe::{Operation, Record};
use hwtrace::{Address, Counter, Row, SpeRow};

use super::batch::{Batch, Entry, target};

type Field<T> = fn(&Batch<'_>, &Entry<'_>) -> Option<T>;
type Name = for<'b> fn(&'b Batch<'_>, &'b Entry<'_>) -> Option<&'b str>;
/// Appends a row's items, or gives `None` if the row has no such list.
type Names = for<'b> fn(&'b Batch<'_>, &'b Entry<'_>, &mut Vec<&'b str>) -> Option<()>;

#[derive(Clone, Copy)]
pub(super) enum Values {
    /// Signed, since query engines subtract those best. One that is too large is left out.
    Number(Field<u64>),
    /// Unsigned, as addresses are.
    Bits(Field<u64>),
    Flag(Field<bool>),
    Text(Name),
    List(Names),
}

use Values::{Bits, Flag, List, Number, Text};

/// The columns that rise by small steps, and those whose values seldom repeat.
pub(super) const RISING: [&str; 2] = ["time", "counter"];
pub(super) const SCATTERED: [&str; 6] =
    ["addr", "phys_addr", "file_offset", "payload", "counts", "fields"];

fn spe<'e>(entry: &'e Entry<'_>) -> Option<&'e SpeRow> {
    entry.row.as_spe()
}

fn record<'e>(entry: &'e Entry<'_>) -> Option<&'e Record> {
    spe(entry).map(SpeRow::record)
}

fn operation(entry: &Entry<'_>) -> Option<Operation> {
    record(entry)?.operation()
}

fn kind(row: &Row) -> Option<&'static str> {
    match row {
        Row::Spe(_) => Some("spe"),
        Row::Branch(_) => Some("branch"),
        Row::PtWrite(_) => Some("ptwrite"),
        Row::Sample(_) => Some("sample"),
        Row::Gap(_) => Some("gap"),
        _ => None,
    }
}

fn data_address(row: &Row) -> Option<Address> {
    row.as_spe().and_then(SpeRow::data_address).or_else(|| row.as_sample()?.data_address())
}

fn raw_source(row: &Row) -> Option<u64> {
    match row {
        Row::Spe(op) => Some(op.record().data_source()?.0),
        _ => Some(row.as_sample()?.memory_access()?.bits()),
    }
}

/// PT's is given only in place of a time.
fn counter(row: &Row) -> Option<Counter> {
    match row {
        Row::Spe(op) => op.record().counter(),
        Row::Branch(branch) if row.time().is_none() => branch.counter(),
        Row::PtWrite(write) if row.time().is_none() => write.counter(),
        _ => None,
    }
}

pub(super) const COLUMNS: &[(&str, Values)] = &[
    ("host", Text(|batch, _| batch.recording.data().metadata().hostname.as_deref())),
    ("recording", Text(|batch, _| batch.name)),
    ("kind", Text(|_, it| kind(&it.row))),
    ("time", Number(|_, it| Some(it.row.time()?.0))),
    ("cpu", Number(|_, it| Some(it.row.cpu()?.0.into()))),
    ("pid", Number(|_, it| Some(it.row.pid()?.0.into()))),
    ("tid", Number(|_, it| Some(it.row.tid()?.0.into()))),
    ("comm", Text(|batch, it| batch.recording.thread_name(it.row.thread()))),
    ("ip", Bits(|_, it| Some(it.row.ip()?.value()))),
    ("symbol", Text(|_, it| it.place.symbol)),
    ("offset", Number(|_, it| it.place.offset)),
    ("dso", Text(|_, it| it.place.dso)),
    ("link_address", Bits(|_, it| it.place.link_address)),
    ("addr", Bits(|_, it| Some(data_address(&it.row)?.value()))),
    ("target", Bits(|_, it| Some(target(&it.row)?.value()))),
    ("target_symbol", Text(|_, it| it.target_symbol)),
    ("el", Number(|_, it| Some(record(it)?.pc()?.el().into()))),
    ("op", Text(|_, it| Some(it.row.op()?.name()))),
    (
        "details",
        List(|_, it, items| {
            operation(it).map(|op| op.details().for_each(|it| items.push(it.name())))
        }),
    ),
    ("vector_length", Number(|_, it| Some(operation(it)?.vector_length()?.into()))),
    ("tile_size", Number(|_, it| Some(operation(it)?.tile_size()?.into()))),
    (
        "events",
        List(|_, it, items| {
            spe(it)?.events()?.names_for(spe(it)?.midr()).for_each(|name| items.push(name));
            Some(())
        }),
    ),
    ("event_bits", Bits(|_, it| Some(spe(it)?.events()?.bits()))),
    ("total_latency", Number(|_, it| Some(record(it)?.total_latency()?.into()))),
    ("issue_latency", Number(|_, it| Some(record(it)?.issue_latency()?.into()))),
    ("translation_latency", Number(|_, it| Some(record(it)?.translation_latency()?.into()))),
    (
        "addr_tag",
        Number(|_, it| {
            let tagged = record(it)?.data_address().filter(|it| it.bits() != it.address());
            Some(tagged?.tag().into())
        }),
    ),
    ("phys_addr", Bits(|_, it| Some(record(it)?.physical_address()?.address()))),
    ("previous_target", Bits(|_, it| Some(record(it)?.previous_target()?.address()))),
    ("raw_source", Bits(|_, it| raw_source(&it.row))),
    ("source", Text(|_, it| Some(it.row.source()?.name()))),
    ("counter", Bits(|_, it| Some(counter(&it.row)?.0))),
    (
        "event",
        Text(|batch, it| Some(batch.recording.event_names().get(it.row.as_sample()?.event()?)?)),
    ),
    ("period", Number(|_, it| it.row.as_sample()?.period())),
    ("weight", Number(|_, it| it.row.as_sample()?.weight())),
    (
        "stack",
        List(|batch, it, items| {
            let frames = it.stack.clone()?.map(|index| &*batch.frames[index as usize]);
            items.extend(frames);
            Some(())
        }),
    ),
    ("stack_end", Text(|_, it| Some(it.stack_end?.name()))),
    ("reason", Text(|_, it| Some(it.row.as_gap()?.reason().name()))),
    ("file_offset", Number(|_, it| it.row.as_gap()?.file_offset())),
    ("count", Number(|_, it| it.row.as_gap()?.count())),
    ("type", Text(|_, it| Some(it.row.as_branch()?.kind().name()))),
    ("stops", Flag(|_, it| Some(it.row.as_branch()?.stops()))),
    ("instructions", Number(|_, it| Some(it.row.as_branch()?.instructions().into()))),
    (
        "payload",
        Bits(
            |_, it| {
                if let Row::PtWrite(write) = it.row { Some(write.payload().value()) } else { None }
            },
        ),
    ),
    (
        "dso_offset",
        Bits(|batch, it| {
            batch.recording.dso_offset(it.row.ip().filter(|_| it.place.symbol.is_none()))
        }),
    ),
    ("counts", Text(|_, it| it.counts.as_deref())),
    ("fields", Text(|_, it| it.fields.as_deref())),
];

/// The schema, in Parquet's own notation.
pub(super) fn schema() -> String {
    let field = |(name, values): &(&str, Values)| match values {
        Number(_) => format!("optional int64 {name};"),
        Bits(_) => format!("optional int64 {name} (INTEGER(64, false));"),
        Flag(_) => format!("optional boolean {name};"),
        Text(_) => format!("optional binary {name} (STRING);"),
        List(_) => format!(
            "optional group {name} (LIST) {{ repeated group list {{ required binary element (STRING); }} }}"
        ),
    };
    format!("message row {{ {} }}", String::from_iter(COLUMNS.iter().map(field)))
}

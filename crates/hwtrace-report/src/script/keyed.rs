//! Rows as named values. JSON lines and CSV share one order of keys, and so cannot disagree.

use std::marker::PhantomData;

use hwtrace::spe::Operation;
use hwtrace::{Address, Gap, Row, SampleRow, SpeRow};

use super::memo::Memo;
use super::{Formatter, Nature, Style, Who, event_names};
use crate::buffer::Buffer;

/// CSV's columns: those of every row, then each kind's own. New ones go at the end.
pub(super) const COLUMNS: [&[&str]; 4] = [COMMON, SPE, SAMPLE, GAP];
const COMMON: &[&str] = &[
    "kind", "time", "cpu", "pid", "tid", "comm", "ip", "symbol", "offset", "dso", "file", "line",
    "addr",
];
const SPE: &[&str] = &[
    "el",
    "op",
    "details",
    "vector_length",
    "tile_size",
    "events",
    "event_bits",
    "total_latency",
    "issue_latency",
    "translation_latency",
    "addr_tag",
    "phys_addr",
    "target",
    "target_symbol",
    "previous_target",
    "raw_source",
    "source",
    "counter",
];
const SAMPLE: &[&str] = &["event", "period", "weight"];
const GAP: &[&str] = &["reason", "file_offset", "count"];

/// The punctuation of a format. A `word` is one of ours, and needs no escaping.
pub(super) trait Syntax {
    const QUOTE: &str;
    const LIST: [&str; 3];
    const OPEN: &str;
    const CLOSE: &str;

    fn key(out: &mut Buffer, key: &str);
    fn skip(out: &mut Buffer, columns: usize);
    fn escaped(out: &mut Buffer, text: &str);

    #[inline(always)]
    fn field<T>(out: &mut Buffer, key: &str, value: Option<T>, write: impl FnOnce(&mut Buffer, T)) {
        match value {
            Some(value) => {
                Self::key(out, key);
                write(out, value);
            }
            None => Self::skip(out, 1),
        }
    }

    #[inline(always)]
    fn number(out: &mut Buffer, key: &str, value: Option<impl Into<u64>>) {
        Self::field(
            out,
            key,
            value,
            #[inline(always)]
            |out, value| _ = out.decimal(value.into()),
        );
    }

    #[inline(always)]
    fn address(out: &mut Buffer, key: &str, value: Option<u64>) {
        Self::field(
            out,
            key,
            value,
            #[inline(always)]
            |out, value| _ = out.str(Self::QUOTE).str("0x").hex(value, 1).str(Self::QUOTE),
        );
    }

    #[inline(always)]
    fn word(out: &mut Buffer, key: &str, word: Option<&str>) {
        Self::field(out, key, word, |out, word| {
            _ = out.str(Self::QUOTE).str(word).str(Self::QUOTE)
        });
    }

    fn words(out: &mut Buffer, key: &str, words: Option<impl Iterator<Item = &'static str>>) {
        let [open, separator, close] = Self::LIST;
        Self::field(out, key, words, |out, words| {
            let words: Vec<_> =
                words.map(|word| [Self::QUOTE, word, Self::QUOTE].concat()).collect();
            out.str(open).str(&words.join(separator)).str(close);
        });
    }

    fn name(out: &mut Buffer, key: &str, name: Option<&str>) {
        Self::field(out, key, name, Self::escaped);
    }
}

pub(super) struct Json;

impl Syntax for Json {
    const QUOTE: &str = "\"";
    const LIST: [&str; 3] = ["[", ",", "]"];
    const OPEN: &str = "{\"kind\":";
    const CLOSE: &str = "}\n";

    #[inline(always)]
    fn key(out: &mut Buffer, key: &str) {
        out.str(",\"").str(key).str("\":");
    }

    #[inline(always)]
    fn skip(_: &mut Buffer, _: usize) {}

    fn escaped(out: &mut Buffer, text: &str) {
        out.json_string(text);
    }
}

pub(super) struct Csv;

impl Syntax for Csv {
    const QUOTE: &str = "";
    const LIST: [&str; 3] = ["", " ", ""];
    const OPEN: &str = "";
    const CLOSE: &str = "\n";

    #[inline(always)]
    fn key(out: &mut Buffer, _: &str) {
        out.str(",");
    }

    #[inline(always)]
    fn skip(out: &mut Buffer, columns: usize) {
        out.prefix(&[b','; SPE.len() + SAMPLE.len()], columns);
    }

    fn escaped(out: &mut Buffer, text: &str) {
        out.csv_field(text);
    }
}

pub(super) struct Keyed<'r, S> {
    style: Style<'r>,
    threads: Memo<Who, 64>,
    instructions: Memo<Option<Address>, 128>,
    targets: Memo<Option<Address>, 96>,
    natures: Memo<Nature, 128>,
    events: Memo<Option<usize>, 32>,
    syntax: PhantomData<S>,
}

impl<'r, S: Syntax> Keyed<'r, S> {
    pub(super) fn new(style: Style<'r>) -> Self {
        let bytes = style.memo_bytes;
        Self {
            style,
            threads: Memo::new(bytes / 8),
            instructions: Memo::new(bytes),
            targets: Memo::new(bytes / 2),
            natures: Memo::new(bytes / 8),
            events: Memo::new(bytes / 8),
            syntax: PhantomData,
        }
    }

    #[inline(always)]
    fn common(&mut self, kind: &str, row: &Row, addr: Option<Address>, out: &mut Buffer) {
        let style = self.style;
        out.str(S::OPEN).str(S::QUOTE).str(kind).str(S::QUOTE);
        S::number(out, "time", row.time().map(|time| time.0));
        S::number(out, "cpu", row.cpu().map(|cpu| cpu.0));
        self.threads.write(Who::of(row), out, |out| {
            S::number(out, "pid", row.pid().map(|pid| pid.0));
            S::number(out, "tid", row.tid().map(|tid| tid.0));
            S::name(out, "comm", style.recording.thread_name(row.thread()));
        });
        self.instructions.write(row.ip(), out, |out| {
            let location = style.recording.locate(row.ip());
            S::address(out, "ip", row.ip().map(Address::value));
            S::name(out, "symbol", location.and_then(|location| Some(location.symbol()?.name())));
            S::number(out, "offset", location.and_then(|location| location.offset()));
            S::name(out, "dso", location.map(|location| location.file().name()));
            let frame = style.source_line(location);
            S::name(out, "file", frame.as_ref().and_then(|frame| frame.file()));
            S::number(out, "line", frame.as_ref().and_then(|frame| frame.line()));
        });
        S::address(out, "addr", addr.map(Address::value));
    }

    #[inline(always)]
    fn spe(&mut self, row: &SpeRow, out: &mut Buffer) {
        let (record, recording) = (row.record(), self.style.recording);
        let (el, operation) = (record.pc().map(|pc| pc.el()), record.operation());
        self.natures.write(Nature::of(row), out, |out| {
            S::number(out, "el", el);
            S::word(out, "op", row.op().map(|op| op.name()));
            S::words(out, "details", operation.map(Operation::details));
            S::number(out, "vector_length", operation.and_then(Operation::vector_length));
            S::number(out, "tile_size", operation.and_then(Operation::tile_size));
            S::words(out, "events", event_names(row));
            S::number(out, "event_bits", row.events().map(|events| events.bits()));
        });
        S::number(out, "total_latency", record.total_latency());
        S::number(out, "issue_latency", record.issue_latency());
        S::number(out, "translation_latency", record.translation_latency());
        // The top byte of an untagged pointer only repeats bit 55.
        let tagged = record.data_address().filter(|address| address.bits() != address.address());
        S::number(out, "addr_tag", tagged.map(|address| address.tag()));
        S::address(out, "phys_addr", record.physical_address().map(|address| address.address()));
        match row.target() {
            None => S::skip(out, 2),
            target => self.targets.write(target, out, |out| {
                S::address(out, "target", target.map(Address::value));
                S::name(out, "target_symbol", recording.symbol(target).map(|symbol| symbol.name()));
            }),
        }
        S::address(out, "previous_target", record.previous_target().map(|target| target.address()));
        S::number(out, "raw_source", record.data_source().map(|source| source.0));
        S::word(out, "source", row.source().map(|source| source.name()));
        S::number(out, "counter", record.counter().map(|counter| counter.0));
        S::skip(out, SAMPLE.len() + GAP.len());
    }

    fn sample(&mut self, row: &SampleRow, out: &mut Buffer) {
        let names = self.style.recording.event_names();
        S::skip(out, SPE.len());
        self.events.write(row.event(), out, |out| {
            S::name(out, "event", row.event().map(|event| names[event].as_str()));
        });
        S::number(out, "period", row.period());
        S::number(out, "weight", row.weight());
        S::skip(out, GAP.len());
    }

    fn gap(gap: &Gap, out: &mut Buffer) {
        S::skip(out, SPE.len() + SAMPLE.len());
        S::word(out, "reason", Some(gap.reason().name()));
        S::number(out, "file_offset", gap.file_offset());
        S::number(out, "count", gap.count());
    }
}

impl<S: Syntax> Formatter for Keyed<'_, S> {
    fn row(&mut self, row: &Row, out: &mut Buffer) {
        match row {
            Row::Spe(op) => {
                self.common("spe", row, op.data_address(), out);
                self.spe(op, out);
            }
            Row::Sample(sample) => {
                self.common("sample", row, sample.data_address(), out);
                self.sample(sample, out);
            }
            Row::Gap(gap) => {
                self.common("gap", row, None, out);
                Self::gap(gap, out);
            }
            _ => return,
        }
        out.str(S::CLOSE);
    }
}

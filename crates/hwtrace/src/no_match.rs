//! What there was to match, when a filter keeps no row.

use std::cmp::Reverse;
use std::fmt;

use hwtrace_spe::{Events, OperationKind};
use hwtrace_time::Time;
use rustc_hash::FxHashMap;

use crate::filter::{Matcher, file_of, latency_of};
use crate::{Filter, FilterKind, MemorySource, Query, Recording, Row};

/// How many values are printed of each kind.
const SHOWN_VALUES: usize = 12;

/// One kind of test that stands between a filter and the rows, from [`Query::why_empty`].
///
/// It prints as a sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NoMatch {
    kind: FilterKind,
    among: Among,
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Among {
    /// No row passes this test.
    Alone,
    /// The values are those of the rows that pass all other tests.
    Others,
    /// Some rows pass this test, but none pass all but one.
    Together,
}

impl NoMatch {
    /// The kind of test.
    pub fn kind(&self) -> FilterKind {
        self.kind
    }

    /// What the rows have, commonest first. For times and latencies, the least and the greatest.
    ///
    /// Where only the tests together fail, it is what the rows have that pass the others, if any do.
    pub fn values(&self) -> &[String] {
        &self.values
    }
}

impl fmt::Display for NoMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (noun, unit) = match self.kind {
            FilterKind::Pid => ("processes", ""),
            FilterKind::Tid => ("threads", ""),
            FilterKind::Cpu => ("CPUs", ""),
            FilterKind::Comm => ("thread names", ""),
            FilterKind::Dso => ("binaries", ""),
            FilterKind::Symbol => ("functions", ""),
            FilterKind::Source => ("data sources", ""),
            FilterKind::Event => ("events", ""),
            FilterKind::Op => ("operations", ""),
            FilterKind::Latency => ("latencies", " cycles"),
            FilterKind::Time => ("times", " s"),
        };
        match self.among {
            Among::Alone => write!(f, "no row passes the filter on {noun}; the rows have")?,
            Among::Others => {
                f.write_str("no row passes all filters; those that pass the others have")?
            }
            Among::Together => f.write_str("no row passes all filters; the rows have")?,
        }
        match &self.values[..] {
            [] => write!(f, " no {noun}"),
            [least, most] if is_range(self.kind) => {
                write!(f, " {noun} from {least} to {most}{unit}")
            }
            values => {
                write!(
                    f,
                    " these {noun}: {}",
                    values[..values.len().min(SHOWN_VALUES)].join(", ")
                )?;
                match values.len().saturating_sub(SHOWN_VALUES) {
                    0 => Ok(()),
                    more => write!(f, " and {more} more"),
                }
            }
        }
    }
}

fn is_range(kind: FilterKind) -> bool {
    matches!(kind, FilterKind::Latency | FilterKind::Time)
}

impl Query<'_> {
    /// Whether any row but a gap has passed the filter so far. With no filter, it is true.
    ///
    /// Ask each part of a [`Live`](crate::Live) stream after reading it, to learn whether none had a row.
    pub fn has_matched(&self) -> bool {
        self.matcher().is_none_or(Matcher::has_matched)
    }

    /// What there was to match, if the filter keeps no row but gaps. Otherwise it is empty.
    ///
    /// It costs nothing once this query has given a row, and else reads the recording again. It is
    /// empty too for a part of a [`Live`](crate::Live) stream, since another part may have rows.
    pub fn why_empty(&self) -> Vec<NoMatch> {
        let Some(matcher) = self.matcher().filter(|it| !it.has_matched()) else {
            return Vec::new();
        };
        let recording = self.recording();
        if recording.is_part() {
            return Vec::new();
        }
        let surveys = self.clone().filter(Filter::new()).try_fold(
            || Vec::from_iter(matcher.kinds().map(Survey::new)),
            |surveys, row| survey(surveys, row, matcher, recording),
            |mut surveys, others| {
                surveys.iter_mut().zip(others).for_each(|(survey, other)| survey.merge(other));
                surveys
            },
        );
        let Ok(mut surveys) = surveys else { return Vec::new() };
        if surveys.iter().any(|survey| !survey.has_passed) {
            surveys.retain(|survey| !survey.has_passed);
        } else if surveys.iter().any(|survey| survey.nearly.is_some()) {
            surveys.retain(|survey| survey.nearly.is_some());
        }
        surveys.into_iter().map(|survey| survey.finish(recording)).collect()
    }
}

/// A row passed every test.
struct Matched;

fn survey<'r>(
    surveys: &mut [Survey<'r>],
    row: &Row,
    matcher: &Matcher,
    recording: &'r Recording<'_>,
) -> Result<(), Matched> {
    if row.as_gap().is_some() {
        return Ok(());
    }
    let (mut failures, mut failed) = (0, 0);
    for (index, survey) in surveys.iter_mut().enumerate() {
        survey.all.add(survey.kind, row, recording);
        if matcher.passes(survey.kind, row, recording) {
            survey.has_passed = true;
        } else {
            (failures, failed) = (failures + 1, index);
        }
    }
    if failures == 1 {
        let Survey { kind, nearly, .. } = &mut surveys[failed];
        nearly.get_or_insert_default().add(*kind, row, recording);
    }
    if failures == 0 { Err(Matched) } else { Ok(()) }
}

struct Survey<'r> {
    kind: FilterKind,
    has_passed: bool,
    all: Values<'r>,
    /// Those of the rows that fail only this test.
    nearly: Option<Values<'r>>,
}

impl Survey<'_> {
    fn new(kind: FilterKind) -> Self {
        Self { kind, has_passed: false, all: Values::default(), nearly: None }
    }

    fn merge(&mut self, other: Self) {
        self.has_passed |= other.has_passed;
        self.all.merge(other.all);
        if let Some(values) = other.nearly {
            self.nearly.get_or_insert_default().merge(values);
        }
    }

    fn finish(self, recording: &Recording<'_>) -> NoMatch {
        let (among, values) = match self.nearly {
            _ if !self.has_passed => (Among::Alone, self.all),
            Some(values) => (Among::Others, values),
            None => (Among::Together, self.all),
        };
        NoMatch { kind: self.kind, among, values: values.into_names(self.kind, recording) }
    }
}

#[derive(Default)]
struct Values<'r> {
    /// How many rows have each id or index.
    counts: FxHashMap<usize, u64>,
    /// The same for each function.
    symbols: FxHashMap<&'r str, u64>,
    range: Option<(u64, u64)>,
    spe_events: u64,
}

impl<'r> Values<'r> {
    fn add(&mut self, kind: FilterKind, row: &Row, recording: &'r Recording<'_>) {
        let value = match kind {
            FilterKind::Pid => row.pid().map(|pid| pid.0 as usize),
            FilterKind::Tid => row.tid().map(|tid| tid.0 as usize),
            FilterKind::Cpu => row.cpu().map(|cpu| cpu.0 as usize),
            FilterKind::Comm => row.thread().map(|thread| thread.name.0 as usize),
            FilterKind::Dso => file_of(row.ip(), recording),
            FilterKind::Op => {
                row.op().and_then(|op| OperationKind::ALL.iter().position(|&it| it == op))
            }
            FilterKind::Source => row.source().map(|source| source as usize),
            FilterKind::Symbol => {
                if let Some(symbol) = recording.symbol(row.ip()) {
                    *self.symbols.entry(symbol.name()).or_default() += 1;
                }
                None
            }
            FilterKind::Latency => return self.widen(latency_of(row).map(|it| (it, it))),
            FilterKind::Time => return self.widen(row.time().map(|it| (it.0, it.0))),
            FilterKind::Event => {
                self.spe_events |=
                    row.as_spe().and_then(|op| op.events()).map_or(0, |it| it.bits());
                for count in row.as_sample().into_iter().flat_map(|it| recording.counts(it)) {
                    self.counts.entry(count.event()).or_default();
                }
                recording.event_of(row)
            }
        };
        if let Some(value) = value {
            *self.counts.entry(value).or_default() += 1;
        }
    }

    fn widen(&mut self, range: Option<(u64, u64)>) {
        let Some((least, most)) = range else { return };
        let (low, high) = self.range.unwrap_or((least, most));
        self.range = Some((low.min(least), high.max(most)));
    }

    fn merge(&mut self, other: Self) {
        for (value, rows) in other.counts {
            *self.counts.entry(value).or_default() += rows;
        }
        for (name, rows) in other.symbols {
            *self.symbols.entry(name).or_default() += rows;
        }
        self.widen(other.range);
        self.spe_events |= other.spe_events;
    }

    fn into_names(self, kind: FilterKind, recording: &Recording<'_>) -> Vec<String> {
        if let Some((least, most)) = self.range {
            let name =
                |it| if kind == FilterKind::Time { Time(it).to_string() } else { it.to_string() };
            return vec![name(least), name(most)];
        }
        let timeline = recording.timeline();
        let comms = Vec::from_iter(timeline.names());
        let mut by_name = FxHashMap::<String, (u64, usize)>::default();
        for (value, rows) in self.counts {
            let name = match kind {
                FilterKind::Comm => comms.get(value).map(|&name| name.to_owned()),
                FilterKind::Dso => Some(timeline.files()[value].name().to_owned()),
                FilterKind::Event => Some(recording.event_names()[value].clone()),
                FilterKind::Op => Some(OperationKind::ALL[value].name().to_owned()),
                FilterKind::Source => Some(MemorySource::ALL[value].name().to_owned()),
                _ => Some(value.to_string()),
            };
            let Some(name) = name else { continue };
            let (total, first) = by_name.entry(name).or_insert((0, value));
            (*total, *first) = (*total + rows, value.min(*first));
        }
        let mut names = Vec::from_iter(by_name);
        names.extend(self.symbols.into_iter().map(|(name, rows)| (name.to_owned(), (rows, 0))));
        names.sort_by_cached_key(|(name, (rows, first))| (Reverse(*rows), *first, name.clone()));
        let spe_events =
            Events::from_bits_retain(self.spe_events).names_for(None).map(str::to_owned);
        names.into_iter().map(|(name, _)| name).chain(spe_events).collect()
    }
}

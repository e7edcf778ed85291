use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::thread;

use hwtrace_data::AuxKind;
use hwtrace_time::Time;

use crate::filter::Matcher;
use crate::trace::pt::Piece;
use crate::trace::{self, Slice, SpeRows};
use crate::{Filter, Gap, Progress, Recording, Row, Rows, TraceBuffer};

/// More threads than this gain nothing on recordings of usual sizes, and each costs memory.
const MAX_DEFAULT_THREADS: usize = 32;
/// Large enough to make a thread's setting out cheap, and small enough to share the work evenly.
const DEFAULT_BATCH_BYTES: usize = 256 << 10;

/// A choice of a recording's rows, and of the threads that work on them.
///
/// ```
/// use hwtrace::{Filter, Recording, Row, spe::OperationKind};
/// # let bytes = hwtrace_testkit::demo().bytes();
///
/// let recording = Recording::from_bytes(&bytes)?;
/// let loads = recording.query().filter(Filter::new().ops([OperationKind::Load]));
/// let slowest = loads.fold(
///     || None,
///     |slowest, row| {
///         if let Row::Spe(load) = row {
///             *slowest = load.total_latency().max(*slowest);
///         }
///     },
///     Ord::max,
/// );
/// assert!(slowest > Some(100));
/// # Ok::<(), hwtrace::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Query<'r> {
    recording: &'r Recording<'r>,
    matcher: Option<Matcher>,
    threads: Option<NonZeroUsize>,
    cores: OnceLock<usize>,
    progress: Option<&'r Progress>,
    batch_bytes: usize,
}

impl<'r> Query<'r> {
    pub(crate) fn new(recording: &'r Recording<'r>) -> Self {
        Self {
            recording,
            matcher: None,
            threads: None,
            cores: OnceLock::new(),
            progress: None,
            batch_bytes: DEFAULT_BATCH_BYTES,
        }
    }

    /// Keeps only the rows that pass this filter, in place of any earlier one.
    pub fn filter(self, filter: Filter) -> Self {
        Self { matcher: Matcher::new(filter, self.recording), ..self }
    }

    /// Works on at most this many threads. The default is one for each core, up to 32.
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Gives a fold's threads at least this much trace at a time. It changes no row.
    #[doc(hidden)]
    pub fn batch_bytes(self, bytes: usize) -> Self {
        Self { batch_bytes: bytes, ..self }
    }

    /// Keeps `progress` up to date while rows are read or folded.
    pub fn progress(self, progress: &'r Progress) -> Self {
        Self { progress: Some(progress), ..self }
    }

    /// How many threads it may work on.
    pub fn thread_count(&self) -> usize {
        // Asking reads several files.
        let cores =
            || thread::available_parallelism().map_or(1, usize::from).min(MAX_DEFAULT_THREADS);
        self.threads.map_or_else(|| *self.cores.get_or_init(cores), usize::from)
    }

    /// The recording.
    pub fn recording(&self) -> &'r Recording<'r> {
        self.recording
    }

    /// The rows in time order, decoded on the calling thread.
    pub fn rows(&self) -> Rows<'r> {
        Rows::new(self.clone())
    }

    /// Folds the rows on many threads, in no order.
    ///
    /// Each thread makes a value with `init`, and passes its rows to `step`. Then `merge` joins the
    /// values. Which thread gets which rows differs from run to run, but the rows do not.
    pub fn fold<A: Send>(
        &self,
        init: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, &Row) + Sync,
        merge: impl FnMut(A, A) -> A,
    ) -> A {
        let Ok(value) = self.try_fold(
            init,
            #[inline(always)]
            |value, row| {
                step(value, row);
                Ok::<(), Infallible>(())
            },
            merge,
        );
        value
    }

    /// As [`fold`](Self::fold), but stops soon after a step fails, with that step's error.
    pub fn try_fold<A: Send, E: Send>(
        &self,
        init: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, &Row) -> Result<(), E> + Sync,
        merge: impl FnMut(A, A) -> A,
    ) -> Result<A, E> {
        crate::fold::try_fold(self, init, step, merge)
    }

    /// Notes that a fold has begun this many of its tasks.
    pub(crate) fn note_tasks(&self, begun: usize, all: usize) {
        self.progress.inspect(|progress| progress.set(begun as u64, all as u64));
    }

    /// Notes that rows in order have come to this time.
    pub(crate) fn note_time(&self, nanos: u64) {
        if let Some((progress, (first, last))) = self.progress.zip(self.recording.time_span()) {
            progress.set(nanos.wrapping_sub(first.0), last.0.saturating_sub(first.0));
        }
    }

    pub(crate) fn is_filtered(&self) -> bool {
        self.matcher.is_some()
    }

    #[inline]
    pub(crate) fn keeps(&self, row: &Row) -> bool {
        self.matcher.as_ref().is_none_or(|matcher| matcher.matches(row, self.recording))
    }

    #[inline]
    pub(crate) fn matcher(&self) -> Option<&Matcher> {
        self.matcher.as_ref()
    }

    pub(crate) fn spe_buffers(&self) -> &'r [TraceBuffer] {
        let is_spe = self.recording.trace_kind() == Some(AuxKind::ARM_SPE);
        if is_spe { self.recording.buffers() } else { &[] }
    }

    /// An SPE buffer's slices, less the ends that lie outside the filter's times.
    pub(crate) fn spe_slices(&self, buffer: &'r TraceBuffer) -> &'r [Slice] {
        let slices = &buffer.pieces(self.recording.data()).slices[..];
        let Some(matcher) = self.matcher().filter(|it| it.limits_time()) else { return slices };
        let starts = trace::batches(slices, self.batch_bytes).scan(0, |start, batch| {
            let times = SpeRows::new(self.recording, buffer, batch).first_times();
            Some((std::mem::replace(start, *start + batch.len()), times))
        });
        let (mut first, mut end) = (0, None);
        for (start, (earliest, latest)) in starts.filter_map(|(start, it)| Some((start, it?))) {
            // Once the times have reached the window, nothing is skipped that might come back to it.
            if end.is_none() && !matcher.may_match_times([None, Some(latest)]) {
                first = start;
            } else if matcher.may_match_times([Some(earliest), None]) {
                end = Some(slices.len());
            } else {
                end = end.filter(|&end| end < start).or(Some(start));
            }
        }
        &slices[first..end.unwrap_or(slices.len())]
    }

    pub(crate) fn spe_batches(&self, buffer: &'r TraceBuffer) -> impl Iterator<Item = &'r [Slice]> {
        trace::batches(self.spe_slices(buffer), self.batch_bytes)
    }

    /// Each buffer of PT trace as one piece, less the ends that lie outside the filter's times.
    pub(crate) fn pt_buffers(&self) -> impl Iterator<Item = Piece<'r>> {
        self.whole_pt_buffers().filter_map(|whole| {
            if self.matcher.as_ref().is_none_or(|matcher| !matcher.limits_time()) {
                return Some(whole);
            }
            let mut pieces = self.wanted_pieces(whole);
            let first = pieces.next()?;
            Some(first.through(pieces.last().unwrap_or(first)))
        })
    }

    pub(crate) fn pt_pieces(&self) -> Vec<Piece<'r>> {
        self.whole_pt_buffers().flat_map(|whole| self.wanted_pieces(whole)).collect()
    }

    fn whole_pt_buffers(&self) -> impl Iterator<Item = Piece<'r>> {
        let recording = self.recording;
        let pt = recording.pt.as_ref().filter(|_| recording.decodes_trace());
        recording.buffers().iter().filter_map(move |it| Some(Piece::whole(recording, pt?, it)))
    }

    fn wanted_pieces(&self, whole: Piece<'r>) -> impl Iterator<Item = Piece<'r>> {
        let pieces = whole.split(self.recording, self.batch_bytes).into_iter();
        pieces.filter(|piece| self.matcher().is_none_or(|it| it.may_match_times(piece.row_times())))
    }

    /// The gaps that no decoder comes upon, by time and then those that have none.
    pub(crate) fn loose_gaps(&self) -> Vec<Gap> {
        let recording = self.recording;
        let buffers = if recording.decodes_trace() { recording.buffers() } else { &[] };
        let mut gaps = match buffers {
            [] => recording.known_gaps().collect(),
            _ => recording.side_band.gaps.clone(),
        };
        gaps.extend(buffers.iter().flat_map(|buffer| &buffer.pieces(recording.data()).gaps));
        gaps.sort_by_key(|gap| gap.time().unwrap_or(Time::MAX));
        gaps
    }
}

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::ops::Bound::Unbounded;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fmt, thread};

use crate::batch::{Batch, Keeps};
use crate::executor::{self, Batches, IdleThreads, Merge, Pieces, Sizes};
use crate::filter::{Filter, FilterKind, Matcher};
use crate::progress::Progress;
use crate::recording::Recording;
use crate::row::Row;
use crate::source::{Gaps, Samples, Source, Times, Worker};
use crate::timeline::Address;

/// A thread is not worth starting for fewer rows than this.
const ROWS_PER_THREAD: usize = 4096;
/// Trace is searched for the times that are wanted in steps of this many bytes.
const SEARCH_STEP: usize = 256 << 10;

type Sources<'r> = Vec<Box<dyn Source<'r> + 'r>>;
type Test<'r> = dyn Fn(&Row) -> bool + Send + Sync + 'r;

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
#[derive(Clone)]
#[must_use]
pub struct Query<'r> {
    recording: &'r Recording<'r>,
    matcher: Option<Arc<Matcher>>,
    keeps: Option<Arc<Test<'r>>>,
    threads: Option<NonZeroUsize>,
    cores: OnceLock<usize>,
    idle_threads: Arc<IdleThreads>,
    progress: Option<&'r Progress>,
    piece_rows: Option<usize>,
}

impl fmt::Debug for Query<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut query = f.debug_struct("Query");
        query.field("filter", &self.matcher).field("threads", &self.threads).finish_non_exhaustive()
    }
}

impl Recording<'_> {
    /// Starts a choice of rows, to be had in order or folded in parallel.
    pub fn query(&self) -> Query<'_> {
        let (matcher, keeps, threads, cores, idle_threads, progress, piece_rows) =
            Default::default();
        Query {
            recording: self,
            matcher,
            keeps,
            threads,
            cores,
            idle_threads,
            progress,
            piece_rows,
        }
    }
}

impl<'r> Query<'r> {
    /// Keeps only the rows that pass this filter, in place of any earlier one.
    pub fn filter(self, filter: Filter) -> Self {
        let (recording, matcher) =
            (self.recording, Matcher::new(filter, self.recording).map(Arc::new));
        let keeps =
            matcher.clone().map(|it| Arc::new(move |row: &Row| it.matches(row, recording)) as _);
        Self { matcher, keeps, ..self }
    }

    /// Works on at most this many threads. The default is one for each core.
    ///
    /// They start when there is work for them, and end with the query and its clones. If the system
    /// refuses threads, or the memory for them, fewer do the work.
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Cuts the data into pieces of about this many rows, in place of a size that suits the threads.
    ///
    /// It changes no row. Small pieces put a test's few rows on many threads.
    pub fn piece_rows(self, rows: usize) -> Self {
        Self { piece_rows: Some(rows.max(1)), ..self }
    }

    /// Keeps `progress` up to date while rows are read or folded.
    pub fn progress(self, progress: &'r Progress) -> Self {
        Self { progress: Some(progress), ..self }
    }

    /// How many threads it may work on.
    pub fn thread_count(&self) -> usize {
        // Asking reads several files.
        let cores = || thread::available_parallelism().map_or(1, usize::from);
        self.threads.map_or_else(|| *self.cores.get_or_init(cores), usize::from)
    }

    /// The recording.
    pub fn recording(&self) -> &'r Recording<'r> {
        self.recording
    }

    /// Whether its profile is one of control-flow trace, and not of ordinary samples.
    ///
    /// It is if there is such trace and the filter does not ask for other events or for what only
    /// samples have. Whether the code can be found makes no difference.
    pub fn is_of_flow(&self) -> bool {
        let recording = self.recording;
        if !recording.has_flow() || !recording.decodes_trace() {
            return false;
        }
        let has_samples = recording.sample_counts().iter().any(|&count| count > 0);
        let wants_trace =
            self.matcher().is_none_or(|matcher| matcher.keeps_flow(recording.flow_event));
        !has_samples || wants_trace && !recording.buffers().is_empty()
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
            // With plain `#[inline]` on this path, `report --by sharing` of SPE runs 44% more
            // instructions.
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
        self.fold_batches(
            init,
            |value, batch| {
                batch.try_for_each(
                    #[inline(always)]
                    |row| step(value, row),
                )
            },
            merge,
        )
    }

    /// As [`try_fold`](Self::try_fold), a batch at a time.
    pub fn fold_batches<A: Send, E: Send>(
        &self,
        init: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, &Batch<'_>) -> Result<(), E> + Sync,
        merge: impl FnMut(A, A) -> A,
    ) -> Result<A, E> {
        let work = |batches: &mut Batches<'_, 'r>| {
            let (mut value, mut worker) = (init(), Worker::default());
            while let Some(batch) = batches.next(&mut worker) {
                step(&mut value, &batch)?;
            }
            Ok(value)
        };
        self.fold_pieces(self.sources(), work, merge)
    }

    /// Folds any items on its threads, as [`fold`](Self::fold) does rows. Each should be some
    /// thousands of rows' worth of work, such as a share of the addresses that a fold counted.
    pub fn fold_items<T, A: Send>(
        &self,
        items: impl ExactSizeIterator<Item = T> + Send,
        init: impl Fn() -> A + Sync,
        step: impl Fn(&mut A, T) + Sync,
        merge: impl FnMut(A, A) -> A,
    ) -> A {
        let (pool, items) =
            (self.idle_threads.pool(self.thread_count().min(items.len())), Mutex::new(items));
        let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
        let work = || {
            let mut value = init();
            std::iter::from_fn(next).for_each(|item| step(&mut value, item));
            Ok::<A, Infallible>(value)
        };
        let Ok(total) = pool.fold(work, merge);
        total
    }

    /// Takes the recording's pages out of this process on all threads. They can still be read.
    ///
    /// Dropping the recording does so on one, which can take a twentieth of a report's CPU time.
    pub fn evict(&self) {
        const STEP: usize = 16 << 20;
        let maps = self.recording.data().maps();
        let steps = maps.flat_map(|map| (0..map.len() / STEP).map(move |step| (map, step * STEP)));
        let steps = Vec::from_iter(steps).into_iter();
        self.fold_items(steps, || (), |(), (map, offset)| map.evict(offset, STEP), |(), ()| ());
    }

    /// Maps windows of time on many threads, and passes the results to `sink` in time order.
    ///
    /// A window has about `rows` branches or SPE records, or fewer of the rows that are larger.
    /// Each thread makes a state with `init`. `map` fills a result that `sink` may have had before,
    /// so that buffers are used again: there are two for each thread, and two more. Where windows
    /// end differs from run to run, but their rows, one after another, are those of
    /// [`rows`](Self::rows). It stops soon after `sink` fails.
    ///
    /// ```
    /// use std::fmt::Write as _;
    /// use std::io::Write as _;
    /// # let bytes = hwtrace_testkit::demo().bytes();
    ///
    /// let (recording, mut out) = (hwtrace::Recording::from_bytes(&bytes)?, Vec::new());
    /// recording.query().map_ordered(
    ///     2048,
    ///     || (),
    ///     |(), batch, text: &mut String| {
    ///         text.clear();
    ///         batch.for_each(|row| _ = writeln!(text, "{:?} {:?}", row.time(), row.ip()));
    ///     },
    ///     |_, text| out.write_all(text.as_bytes()),
    /// )?;
    /// assert_eq!(str::from_utf8(&out)?.lines().count(), recording.rows().count());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn map_ordered<S: Send, T: Default + Send, E: Send>(
        &self,
        rows: usize,
        init: impl Fn() -> S + Sync,
        map: impl Fn(&mut S, &Batch<'_>, &mut T) + Sync,
        sink: impl FnMut(&Batch<'_>, &mut T) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        let sources = self.sources();
        let size = sources.iter().fold(0, |sum, source| source.remaining().saturating_add(sum));
        let wanted = 1 + size / self.piece_rows.unwrap_or(ROWS_PER_THREAD);
        let pool = self.idle_threads.pool(self.thread_count().min(wanted));
        let merge = self.merge(sources, pool.threads(), rows);
        let reached = |key| self.note_time(key);
        executor::map_ordered((&pool, merge), self.keeps(), reached, init, map, sink)
    }

    /// Runs `work` on each thread, with the batches that no other has taken. An error stops them all.
    pub(crate) fn fold_pieces<A: Send, E: Send>(
        &self,
        sources: Sources<'r>,
        work: impl Fn(&mut Batches<'_, 'r>) -> Result<A, E> + Sync,
        merge: impl FnMut(A, A) -> A,
    ) -> Result<A, E> {
        let sizes = (self.thread_count(), self.piece_rows);
        let pieces = Pieces::new(sources, sizes, self.keeps(), self.progress);
        let work = || work(&mut pieces.batches()).inspect_err(|_| pieces.stop());
        self.idle_threads.pool(pieces.threads()).fold(work, merge)
    }

    pub(crate) fn merge(&self, sources: Sources<'r>, threads: usize, window: usize) -> Merge<'r> {
        let window = self.piece_rows.map_or(window, |rows| rows.min(window));
        Merge::new(sources, Sizes { threads, window, piece: self.piece_rows })
    }

    /// Among rows of one time, those of an earlier source come first.
    pub(crate) fn sources(&self) -> Sources<'r> {
        let (mut sources, recording) = (self.trace_and_gaps(), self.recording);
        let samples = Samples::new(recording.data(), &recording.machine, &recording.side_band.runs);
        sources.insert(sources.len() - 1, Box::new(samples));
        sources
    }

    pub(crate) fn trace_and_gaps(&self) -> Sources<'r> {
        let (start, end) =
            self.matcher().and_then(Matcher::times).unwrap_or((Unbounded, Unbounded));
        let times = Times { start, end, step: self.piece_rows.unwrap_or(SEARCH_STEP) };
        let mut sources = self.recording.trace_sources(times);
        sources.push(Box::new(Gaps(self.recording.loose_gaps().into_iter())));
        sources
    }

    /// Notes that rows in order have come to this time.
    pub(crate) fn note_time(&self, nanos: u64) {
        if let Some((progress, (first, last))) = self.progress.zip(self.recording.time_span()) {
            progress.set(nanos.wrapping_sub(first.0), last.0.saturating_sub(first.0));
        }
    }

    pub(crate) fn keeps(&self) -> Option<Keeps<'_>> {
        let reads_ip = self
            .matcher()?
            .kinds()
            .any(|kind| matches!(kind, FilterKind::Dso | FilterKind::Symbol));
        Some(Keeps { row: self.keeps.as_deref()?, reads_ip })
    }

    #[inline]
    pub(crate) fn matcher(&self) -> Option<&Matcher> {
        self.matcher.as_deref()
    }
}

/// A filter's two halves, for work that must see every row, as keeping a call stack does.
impl Query<'_> {
    /// Whether a row passes all tests but those of its code.
    #[inline]
    pub fn matches_context(&self, row: &Row) -> bool {
        let Some(matcher) = self.matcher() else { return true };
        if !matcher.has_matched() {
            // Notes a match, which spares `why_empty` its search.
            matcher.matches(row, self.recording());
        }
        matcher.matches_but_for_file(row, self.recording())
    }

    /// Whether an instruction passes the tests of code, which are of its binary and its function.
    pub fn matches_code(&self, ip: Option<Address>) -> bool {
        self.matcher().is_none_or(|matcher| matcher.has_code(ip, self.recording()))
    }

    /// Whether there are any tests of code.
    pub fn filters_code(&self) -> bool {
        self.matcher().is_some_and(|matcher| matcher.filter.for_any_code() != matcher.filter)
    }

    /// The same query without them.
    pub fn for_any_code(&self) -> Self {
        match self.matcher().filter(|_| self.filters_code()) {
            Some(matcher) => self.clone().filter(matcher.filter.for_any_code()),
            None => self.clone(),
        }
    }
}

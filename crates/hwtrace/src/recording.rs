use std::io::Read;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use hwtrace_abi::{Attr, Sample};
use hwtrace_data::{AuxKind, Error, FieldValue, Form, PerfData};
use hwtrace_regs::Arch;
use hwtrace_symbols::{Binary, Find, Symbol, Symbolizer};
use hwtrace_time::{Conversion, Time};

use crate::aux_trace::TraceBuffer;
use crate::binaries::{Location, Supplier};
use crate::excerpt::{Excerpt, Horizon};
use crate::gap::{Gap, GapReason};
use crate::machine::{Axis, Machine};
use crate::row::{Row, SampleRow};
use crate::side_band::{self, Past, SideBand};
use crate::source::{self, PtSetup, Source};
use crate::timeline::{Address, FileKind, MappedFile, Thread, Timeline};
use crate::warning::{Timeless, Warning};

/// The most processes for which remapping is looked into, which is enough to put a user on guard.
const REMAP_CHECKS: usize = 256;

/// A recording whose side band has been read, and whose rows can be had any number of times.
///
/// It is `Send` and `Sync`. Its memory grows with the side band, not with the trace.
#[derive(Debug)]
pub struct Recording<'data> {
    data: PerfData<'data>,
    pub(crate) side_band: SideBand,
    pub(crate) machine: Machine,
    event_names: Vec<String>,
    trace_kind: Option<AuxKind>,
    spe_event: Option<usize>,
    has_foreign_contexts: OnceLock<bool>,
    has_coarse_times: bool,
    pub(crate) flow_event: Option<usize>,
    pub(crate) pt: Option<PtSetup>,
    pub(crate) arch: OnceLock<Option<Arch>>,
}

impl Recording<'static> {
    /// Opens a file, a directory or a named pipe. Binaries are sought on this host.
    ///
    /// A file may be wrapped in gzip, xz or zstd. Files are mapped into memory, as
    /// [`PerfData::open`] describes, so [`check`](Self::check) once you have read the rows.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        PerfData::open(path).map(Self::new)
    }

    /// Reads a stream, such as standard input, to its end.
    pub fn from_reader(input: impl Read) -> Result<Self, Error> {
        PerfData::from_reader(input).map(Self::new)
    }
}

/// Making a recording.
impl<'data> Recording<'data> {
    /// Borrows a recording that is in memory.
    pub fn from_bytes(bytes: &'data [u8]) -> Result<Self, Error> {
        PerfData::from_bytes(bytes).map(Self::new)
    }

    /// Reads the side band of an open file, or wraps [bare trace](hwtrace_data::BareTrace).
    pub fn new(data: PerfData<'data>) -> Self {
        Self::after(data, Past::default())
    }

    pub(crate) fn after(data: PerfData<'data>, past: Past) -> Self {
        let spe_event = source::spe_event(&data);
        // hiperf writes SPE with no AUXTRACE_INFO.
        let trace_kind =
            data.aux_info().map(|info| info.kind).or(spe_event.map(|_| AuxKind::ARM_SPE));
        let (side_band, mut machine) = SideBand::read(&data, trace_kind, past);
        machine.place_dumps(data.memory_dumps());
        let end = side_band.span.map(|(_, last)| last);
        let name = |event: &hwtrace_data::Event| event.display_name(data.metadata()).into_owned();
        let flow_pmu = data.pt_info().map(|it| it.pmu).or(data.coresight_info().map(|it| it.pmu));
        Self {
            event_names: data.events().iter().map(name).collect(),
            trace_kind,
            #[cfg(feature = "etm")]
            has_coarse_times: source::has_coarse_times(&data, &machine),
            #[cfg(not(feature = "etm"))]
            has_coarse_times: false,
            flow_event: data.events().iter().position(|event| Some(event.attr.pmu) == flow_pmu),
            pt: (trace_kind == Some(AuxKind::INTEL_PT)).then(|| PtSetup::of(&data, &machine, end)),
            spe_event,
            has_foreign_contexts: OnceLock::new(),
            arch: OnceLock::new(),
            data,
            side_band,
            machine,
        }
    }

    /// Makes it emit only some of its rows.
    pub(crate) fn set_excerpt(&mut self, excerpt: Excerpt) {
        if let Some((first, last)) = &mut self.side_band.span {
            if excerpt.now != Horizon::END {
                *last = excerpt.now.until.max(*first);
            }
            *last = excerpt.before.until.max(*last);
            *first = excerpt.before.until.clamp(*first, *last);
        }
        self.machine.excerpt = Some(Box::new(excerpt));
    }

    /// Seeks binaries through a configured [`Finder`](crate::Finder), or your own [`Find`].
    #[must_use]
    pub fn with_finder(mut self, finder: impl Find + 'static) -> Self {
        self.machine.set_supplier(Supplier::Finder(Arc::new(finder)));
        self.arch.take();
        self
    }

    /// Takes binaries from a [`Symbolizer`], which has its own finder and outlives the recording.
    ///
    /// ```
    /// # let machine = hwtrace_testkit::demo().write();
    /// # let (paths, finder) = ([&machine; 2], hwtrace::Finder::new().symfs(machine.symfs()));
    /// let symbolizer = hwtrace::Symbolizer::with_finder(finder);
    /// for path in paths {
    ///     // What earlier recordings had mapped is not parsed again.
    ///     let recording = hwtrace::Recording::open(path)?.with_symbolizer(&symbolizer);
    ///     assert!(recording.rows().any(|row| recording.symbol(row.ip()).is_some()));
    /// }
    /// # Ok::<(), hwtrace::Error>(())
    /// ```
    #[must_use]
    pub fn with_symbolizer(mut self, symbolizer: &Symbolizer) -> Self {
        symbolizer.refresh();
        self.machine.set_supplier(Supplier::Symbolizer(symbolizer.clone()));
        self.arch.take();
        self
    }

    /// Adds a binary that ran `bias` bytes above its link addresses, for what no mapping explains.
    #[must_use]
    pub fn with_binary(mut self, name: &str, binary: Binary, bias: u64) -> Self {
        self.machine.place(name, binary.with_bias(bias));
        self
    }
}

/// The names of what rows hold.
impl<'data> Recording<'data> {
    /// The file, symbol and source line at an address.
    ///
    /// It takes a few binary searches. To name millions of rows, keep the answer for each
    /// [`Address`].
    pub fn locate(&self, address: impl Into<Option<Address>>) -> Option<Location<'_>> {
        self.machine.locate(address.into()?)
    }

    /// The one address that stands for a place in a binary, whichever process mapped it, where
    /// and when. It has the same location, but perhaps another value. Count by these.
    ///
    /// The answer holds for `length` bytes, so that it can be kept for a page. It is `None` if those
    /// may not all be mapped alike, which one byte always is.
    pub fn canonical(&self, address: Address, length: u64) -> Option<Address> {
        let [own, first] = self.timeline().as_first_mapped(address, length)?;
        // A binary that the caller gave a bias has one place, whatever maps it.
        let link_address = |address| self.locate(address)?.link_address();
        Some(if own == first || link_address(own) == link_address(first) { first } else { own })
    }

    /// The function or variable at an address.
    pub fn symbol(&self, address: impl Into<Option<Address>>) -> Option<Symbol<'_>> {
        self.locate(address)?.symbol()
    }

    /// Where an address lies in its binary's file, which need not have been found.
    ///
    /// For the kernel and its modules, it is the distance from the start of their code.
    pub fn dso_offset(&self, address: impl Into<Option<Address>>) -> Option<u64> {
        let address = address.into()?;
        let mapping = self.timeline().mapping(address)?;
        let distance = address.value().checked_sub(mapping.start())?;
        match mapping.file().kind() {
            FileKind::Anonymous(_) => None,
            FileKind::User | FileKind::CompatVdso | FileKind::JitDump => {
                distance.checked_add(mapping.offset())
            }
            // A kernel that hides its addresses is mapped from 0.
            _ => (mapping.start() != 0).then_some(distance),
        }
    }

    /// The bytes of code from an address on, as far as its binary has them in one piece.
    pub fn code(&self, address: Address) -> Option<&[u8]> {
        self.machine.code(address)
    }

    /// A thread's name.
    pub fn thread_name(&self, thread: impl Into<Option<Thread>>) -> Option<&str> {
        self.timeline().thread_name(thread.into()?)
    }

    /// The index in [`event_names`](Self::event_names) of the event that gave a row.
    #[inline]
    pub fn event_of(&self, row: &Row) -> Option<usize> {
        match row {
            Row::Spe(_) => self.spe_event,
            Row::Sample(sample) => sample.event(),
            Row::Branch(_) | Row::PtWrite(_) => self.flow_event,
            Row::Gap(_) => None,
        }
    }

    /// Every field of one of this recording's samples.
    pub fn sample(&self, row: &SampleRow) -> Option<Sample<'_>> {
        Some(self.parse_sample(row)?.0)
    }

    /// The name and value of each field, if the sample is a tracepoint's and holds them.
    pub fn fields(
        &self,
        row: &SampleRow,
    ) -> Option<impl Iterator<Item = (&str, FieldValue<'_>)> + use<'_>> {
        let tracepoint =
            self.data.metadata().tracepoint(&self.data.events().get(row.event()?)?.attr)?;
        let values = tracepoint.values(self.sample(row)?.raw?);
        Some(values.filter_map(|(name, value)| Some((name, value?))))
    }

    pub(crate) fn parse_sample(&self, row: &SampleRow) -> Option<(Sample<'_>, &Attr)> {
        let raw = *self.data.entries_from(row.position).next()?.raw();
        let attr = self.data.layout(&raw).ok()?;
        Some((Sample::parse(&raw, attr).ok()?.1, attr))
    }

    /// The binary behind one of the timeline's files, which is sought on the first call.
    ///
    /// An APK holds several. [`Location::binary`] gives the one at an address.
    ///
    /// # Panics
    ///
    /// It may, if the file is another recording's.
    pub fn binary(&self, file: &MappedFile) -> Result<&Binary, &hwtrace_symbols::Error> {
        self.machine.binaries.get(self.timeline(), file)
    }
}

/// What is known without decoding any trace.
impl<'data> Recording<'data> {
    /// The file beneath, with its metadata and its records.
    pub fn data(&self) -> &PerfData<'data> {
        &self.data
    }

    /// Threads and mappings through time.
    ///
    /// If the side band has no times, each record's number in the file stands in for one.
    pub fn timeline(&self) -> &Timeline {
        self.machine.timeline()
    }

    /// The name of each event.
    pub fn event_names(&self) -> &[String] {
        &self.event_names
    }

    /// How many ordinary samples each event has.
    pub fn sample_counts(&self) -> &[u64] {
        &self.side_band.runs.counts
    }

    /// The times of the first and the last record that the kernel wrote.
    ///
    /// For a part of a [`Live`](crate::Live) stream, they are where that part begins and ends.
    pub fn time_span(&self) -> Option<(Time, Time)> {
        self.side_band.span
    }

    /// The kind of hardware trace, if there is any.
    pub fn trace_kind(&self) -> Option<AuxKind> {
        self.trace_kind
    }

    /// Whether that is trace of control flow, PT or ETM, whose rows are branches.
    pub fn has_flow(&self) -> bool {
        matches!(self.trace_kind, Some(AuxKind::INTEL_PT | AuxKind::CORESIGHT))
    }

    /// The buffers of hardware trace, by index.
    pub fn buffers(&self) -> &[TraceBuffer] {
        &self.side_band.buffers
    }

    /// How the trace's counter becomes a row's time. There is none if the records use another clock.
    pub fn conversion(&self) -> Option<Conversion> {
        self.machine.conversion
    }

    /// Whether the trace's rows have only the time by which their part of it had been written.
    ///
    /// That is so for CoreSight, unless its timestamps are known to be the virtual counter.
    #[inline]
    pub fn has_coarse_times(&self) -> bool {
        self.has_coarse_times
    }

    /// The gaps that the side band shows. Decoding may find more.
    pub fn known_gaps(&self) -> impl Iterator<Item = Gap> {
        self.side_band
            .gaps
            .iter()
            .copied()
            .chain(self.buffers().iter().flat_map(TraceBuffer::losses))
            .chain(self.feature_off().map(|reason| Gap::new(reason, None)))
            .filter(|gap| self.machine.has_gap(gap))
    }

    /// Whether what was read can be trusted. Ask after reading.
    ///
    /// # Errors
    ///
    /// If another program has overwritten or shortened the recording or a binary since it was
    /// opened. Rows may then be wrong or missing. A file may grow, move, be replaced or be deleted.
    pub fn check(&self) -> Result<(), Error> {
        self.data.check()?;
        self.machine.binaries.check()
    }

    /// What to tell a user. Binaries are sought as rows are named, so ask after that.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings: Vec<_> =
            self.data.warnings().iter().cloned().map(Warning::Data).collect();
        if let Some(reason) = self.feature_off() {
            warnings.push(Warning::FeatureOff(reason));
        } else if self.pt.as_ref().is_some_and(|pt| !pt.has_outcomes) {
            warnings.push(Warning::NoOutcomes);
        } else if !self.buffers().is_empty() && !self.decodes_trace() {
            warnings.push(Warning::UndecodedTrace(self.trace_kind));
        } else if let Some(cause) = self.why_timeless() {
            warnings.push(Warning::Timeless(cause));
            warnings.extend(self.timeline().processes().into_iter().take(REMAP_CHECKS).filter_map(
                |pid| {
                    Some(Warning::Remapped { pid, address: self.timeline().remapped_address(pid)? })
                },
            ));
        }
        if self.has_flow() && self.timeline().lacks_pokes() {
            warnings.push(Warning::TooManyPokes);
        }
        warnings.extend(self.machine.jit_errors().iter().cloned().map(Warning::JitDump));
        warnings.extend(self.machine.binaries.errors().cloned().map(Warning::Binary));
        warnings.extend(self.machine.binaries.unusable_parts().map(Warning::BinaryPart));
        warnings
    }

    /// Whether it is less than the whole of a stream.
    pub(crate) fn is_part(&self) -> bool {
        let horizons = self.machine.excerpt.as_ref().map(|it| [it.before, it.now]);
        horizons.is_some_and(|horizons| horizons != [Horizon::START, Horizon::END])
    }

    /// Says so if there is trace whose decoder was not built.
    fn feature_off(&self) -> Option<GapReason> {
        if self.buffers().is_empty() && self.data.form() != Form::Snapshot {
            return None;
        }
        match self.trace_kind? {
            AuxKind::ARM_SPE if !cfg!(feature = "spe") => Some(GapReason::SpeIsOff),
            AuxKind::INTEL_PT if !cfg!(feature = "pt") => Some(GapReason::PtIsOff),
            AuxKind::CORESIGHT if !cfg!(feature = "etm") => Some(GapReason::EtmIsOff),
            _ => None,
        }
    }

    pub(crate) fn decodes_trace(&self) -> bool {
        let is_known = matches!(self.trace_kind, Some(AuxKind::ARM_SPE | AuxKind::CORESIGHT))
            || self.pt.as_ref().is_some_and(|pt| pt.has_outcomes);
        is_known && self.feature_off().is_none()
    }

    /// A source for each buffer of trace that can be decoded, less what lies outside `times`.
    #[allow(unused_variables, reason = "each kind of trace may be left out of the build")]
    pub(crate) fn trace_sources(&self, times: source::Times) -> Vec<Box<dyn Source<'_> + '_>> {
        let (data, machine, buffers) = (&self.data, &self.machine, self.buffers());
        match (self.trace_kind, &self.pt) {
            #[cfg(feature = "spe")]
            (Some(AuxKind::ARM_SPE), _) => {
                let check = || source::has_foreign_contexts(data, machine, buffers);
                let is_foreign = *self.has_foreign_contexts.get_or_init(check);
                buffers.iter().map(|it| source::spe(data, machine, it, is_foreign, times)).collect()
            }
            #[cfg(feature = "pt")]
            (_, Some(pt)) if pt.has_outcomes => {
                buffers.iter().map(|it| source::pt(data, machine, it, pt, times)).collect()
            }
            #[cfg(feature = "etm")]
            (Some(AuxKind::CORESIGHT), _) => source::etm(data, machine, times),
            _ => Vec::new(),
        }
    }

    /// The gaps that no decoder comes upon, by time and then those that have none.
    pub(crate) fn loose_gaps(&self) -> Vec<Gap> {
        let mut gaps = Vec::from_iter(self.side_band.gaps.iter().copied());
        gaps.extend(self.feature_off().map(|reason| Gap::new(reason, None)));
        for buffer in self.buffers() {
            if self.is_coresight() {
                // A sink's trace is spread over all the rings, so no one stream holds their losses.
                let stream = buffer.stream(&self.data);
                let placed = stream.slices().iter().filter_map(|slice| stream.loss(slice));
                gaps.extend(placed.chain(stream.unplaced_gaps().iter().copied()));
            } else if self.decodes_trace() {
                gaps.extend(buffer.stream(&self.data).unplaced_gaps());
            } else {
                gaps.extend(buffer.losses());
            }
        }
        gaps.retain(|gap| self.machine.has_gap(gap));
        gaps.sort_by_key(|gap| gap.time().unwrap_or(Time::MAX));
        gaps
    }

    fn is_coresight(&self) -> bool {
        self.trace_kind == Some(AuxKind::CORESIGHT)
    }

    /// Whether any trace that it has, or comes to have, can be placed among the other records.
    pub(crate) fn has_timed_trace(&self) -> bool {
        self.machine.axis == Axis::Time && self.why_not_placed().is_none()
    }

    fn why_timeless(&self) -> Option<Timeless> {
        let is_bare = matches!(self.data.form(), Form::BareTrace | Form::Snapshot);
        self.why_not_placed().filter(|_| !self.buffers().is_empty() && !is_bare)
    }

    fn why_not_placed(&self) -> Option<Timeless> {
        let spe_config = self.spe_event.map(|index| self.data.events()[index].attr.config);
        if self.is_coresight() {
            // Its AUX records place it, by their times or else by their order.
            None
        } else if spe_config.is_some_and(|config| config & source::TS_ENABLE == 0)
            || self.pt.as_ref().is_some_and(|pt| !pt.has_timestamps)
        {
            Some(Timeless::NoTimestamps)
        } else if self.machine.axis != Axis::Time {
            Some(Timeless::UntimedSideBand)
        } else if side_band::has_own_clock(&self.data) {
            Some(Timeless::OtherClock)
        } else {
            self.data.conversion().is_none().then_some(Timeless::NoConversion)
        }
    }
}

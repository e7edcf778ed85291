//! The rings of one CPU or thread, and the events that write to them.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, SystemTime};

use hwtrace_abi::{AttrFlags, Body, Lost, ReadFormat, Record, RecordType};
use hwtrace_data::{AuxChunk, Writer};
use hwtrace_event::{
    AttrBuilder, AuxRing, DataRing, ErrorKind, Event, SnapshotRing, Target, raw_counter,
};

use crate::aliases::Aliases;
use crate::build_ids::BuildIds;
use crate::carry_over::CarryOver;
use crate::cs_etm::CoreSight;
use crate::keep::Keeper;
use crate::plan::Plan;
use crate::scope::RingTargets;
use crate::trace::TraceKind;
use crate::{Error, Summary};

/// The most that a ring gets if it takes only the side band.
const SIDE_BAND_RING: usize = 512 << 10;
/// Files' times come from a clock that lags by up to a tick of the kernel's.
const LONGEST_TICK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RingSizes {
    pub(crate) data: usize,
    pub(crate) aux: usize,
}

#[derive(Debug)]
pub(crate) struct OpenEvent {
    pub(crate) event: Event,
    /// Its index in the plan.
    pub(crate) planned: usize,
    pub(crate) is_trace: bool,
    pub(crate) is_tracking: bool,
    is_hung_up: bool,
    /// How long it had been on the PMU when it was last asked.
    time_running: u64,
}

impl OpenEvent {
    fn new(event: Event, planned: usize, is_trace: bool, is_tracking: bool) -> Self {
        Self { event, planned, is_trace, is_tracking, is_hung_up: false, time_running: 0 }
    }
}

#[derive(Debug)]
enum Aux {
    Stream(AuxRing),
    Snapshot(SnapshotRing, Copied),
}

/// How far earlier snapshots reached.
#[derive(Clone, Copy, Debug)]
enum Copied {
    /// The PMU's head is a place in the ring, and tells nothing once that has wrapped.
    Position(usize),
    /// Its head counts all that was written.
    Count(u64),
}

#[derive(Debug)]
pub(crate) struct Channel {
    pub(crate) index: u32,
    aux: Option<Aux>,
    pub(crate) data: DataRing,
    pub(crate) aliases: Aliases,
    /// Where the trace that was read ends.
    aux_end: u64,
    /// The user's events, and then those that track tasks and mappings.
    pub(crate) events: Vec<OpenEvent>,
    /// A time before all the records that are still to be read.
    read_at: SystemTime,
    /// The address filters, if the PMU takes any and they can be given again.
    filters: Option<String>,
    /// Where a CoreSight sink had written to when it was last asked.
    sink_head: Option<u64>,
    /// See [`keep_filters_in`].
    _uninherited: Vec<Event>,
}

impl Channel {
    /// Gives `None` if all the threads have ended since they were listed.
    pub(crate) fn open(
        index: u32,
        plan: &Plan,
        ring: &RingTargets,
        sizes: RingSizes,
        coresight: Option<&mut CoreSight>,
    ) -> Result<Option<Self>, Error> {
        let mut events = Vec::new();
        let recorded = ring.recorded.iter().map(|&target| open_on(plan, target, sizes));
        let tracked = ring.tracked.iter().map(|&target| open_tracking(plan, ring, target));
        for outcome in recorded.chain(tracked) {
            match outcome {
                Ok(opened) => events.extend(opened),
                Err(error) if error.kind() == ErrorKind::NoSuchProcess => {}
                Err(error) => return Err(error.into()),
            }
        }
        let cpu = ring.tracked.first().and_then(|target| target.cpu());
        if let Some((planned, cpu)) = plan.patches.zip(cpu)
            && plan.can_watch_cpu(index)
        {
            let event = Event::open(&plan.events[planned].attr, Target::Cpu(cpu))?;
            events.push(OpenEvent::new(event, planned, false, true));
        }
        // Only a trace event can map the AUX ring.
        let Some(owner) = events.iter().find(|opened| opened.is_trace).or(events.first()) else {
            return Ok(None);
        };
        if let Some(coresight) = coresight {
            for opened in events.iter().filter(|opened| opened.is_trace) {
                coresight.attach(&opened.event)?;
            }
        }
        let size = if owner.is_tracking { sizes.data.min(SIDE_BAND_RING) } else { sizes.data };
        let data = owner.event.map_data(size)?;
        let copied = match plan.trace() {
            Some(TraceKind::CoreSight) => Copied::Count(0),
            _ => Copied::Position(0),
        };
        let aux = if !owner.is_trace {
            None
        } else if plan.snapshots {
            Some(Aux::Snapshot(owner.event.map_snapshot(sizes.aux)?, copied))
        } else {
            Some(Aux::Stream(owner.event.map_aux(sizes.aux)?))
        };
        for opened in events.iter().filter(|opened| !std::ptr::eq(*opened, owner)) {
            opened.event.set_output(&owner.event)?;
        }
        let pmu = plan.events[owner.planned].pmu.as_ref();
        let ranges = pmu.and_then(|pmu| pmu.number("nr_addr_filters"));
        let filters = (ranges > Some(0) && plan.filters.can_repeat())
            .then(|| plan.filters.for_kernel.clone());
        if !plan.filters.for_kernel.is_empty() {
            for opened in events.iter().filter(|opened| opened.is_trace) {
                opened.event.set_filter(&plan.filters.for_kernel)?;
            }
        }
        let has_file_filters = !plan.filters.can_repeat();
        let _uninherited =
            if has_file_filters && index == 0 { keep_filters_in(ring)? } else { Vec::new() };
        let sink_head = (plan.trace() == Some(TraceKind::CoreSight)).then_some(0);
        Ok(Some(Self {
            index,
            aux,
            data,
            aliases: Aliases::default(),
            aux_end: 0,
            events,
            read_at: SystemTime::now(),
            filters,
            sink_head,
            _uninherited,
        }))
    }

    /// Whether the thread of any of the user's events still lives.
    pub(crate) fn is_recording(&self) -> bool {
        self.events.iter().any(|opened| !opened.is_hung_up && !opened.is_tracking)
    }

    /// A descriptor to wait on. Any of the events is woken by the ring, for as long as its thread lives.
    pub(crate) fn living(&self) -> Option<BorrowedFd<'_>> {
        self.events.iter().find(|opened| !opened.is_hung_up).map(|opened| opened.event.as_fd())
    }

    pub(crate) fn hang_up(&mut self) {
        if let Some(opened) = self.events.iter_mut().find(|opened| !opened.is_hung_up) {
            opened.is_hung_up = true;
        }
    }

    pub(crate) fn takes_snapshots(&self) -> bool {
        matches!(self.aux, Some(Aux::Snapshot(..)))
    }

    pub(crate) fn trace_events(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().filter(|opened| opened.is_trace).map(|opened| &opened.event)
    }

    /// Stops and starts the streaming trace that has run since the last call, which publishes it.
    ///
    /// Returns whether any has run.
    pub(crate) fn restart_trace(&mut self) -> Result<bool, Error> {
        if !matches!(self.aux, Some(Aux::Stream(_))) {
            return Ok(false);
        }
        let mut has_run = false;
        for opened in self.events.iter_mut().filter(|opened| opened.is_trace) {
            let OpenEvent { event, time_running, .. } = opened;
            let now = event.read().ok().and_then(|it| it.time_running()).unwrap_or(*time_running);
            if std::mem::replace(time_running, now) == now {
                continue;
            }
            has_run = true;
            // The kernel restarts an event within one interrupt to give it a filter or a period, so
            // that no code goes untraced. But only a filter reaches the copies in child tasks.
            match &self.filters {
                Some(filters) => event.set_filter(filters)?,
                None if event.attr().flags.contains(AttrFlags::INHERIT) => event.resume()?,
                None => event.set_period(event.attr().sample_period)?,
            }
        }
        Ok(has_run)
    }

    /// Whether its trace comes from a CoreSight sink that has given it none since the last call.
    pub(crate) fn is_sink_silent(&mut self) -> bool {
        match (&self.aux, &mut self.sink_head) {
            (Some(Aux::Stream(ring)), Some(last)) => std::mem::replace(last, ring.head()) == *last,
            _ => false,
        }
    }

    /// Where its trace ends, after that of the earlier rings with its index.
    pub(crate) fn aux_end(&self) -> u64 {
        self.aux_end.max(self.aliases.aux_start)
    }

    /// Copies all that is new. Returns whether trace was lost, which stops it until it is resumed.
    pub(crate) fn drain(
        &mut self,
        writer: &mut Writer<impl Write>,
        build_ids: &mut BuildIds,
        mut keeper: Option<&mut Keeper>,
        mut carry_over: Option<&mut CarryOver>,
        summary: &mut Summary,
    ) -> Result<bool, Error> {
        let since = std::mem::replace(&mut self.read_at, SystemTime::now()) - LONGEST_TICK;
        let batch = self.data.read()?;
        for chunk in batch.chunks() {
            let records = self.aliases.translate(chunk);
            writer.records(records).map_err(Error::Output)?;
            if let Some(carry_over) = &mut carry_over {
                carry_over.take(self.index, records);
            }
        }
        // All events have the same trailer.
        let attr = self.events[0].event.attr();
        for raw in batch.records() {
            match raw.kind() {
                RecordType::SAMPLE => {
                    summary.samples += 1;
                    if let Some(keeper) = &mut keeper {
                        keeper.sample(&raw);
                    }
                }
                RecordType::FORK | RecordType::SWITCH_CPU_WIDE | RecordType::ITRACE_START => {
                    if let Some(keeper) = &mut keeper
                        && let Ok(record) = Record::parse(&raw, attr)
                    {
                        keeper.task(&record);
                    }
                }
                RecordType::MMAP | RecordType::MMAP2 | RecordType::AUX => {
                    match Record::parse(&raw, attr) {
                        Ok(Record { body: Body::Mmap(mmap), misc, .. }) => {
                            let id = build_ids.reported(&mmap, misc, since);
                            if let Some(keeper) = &mut keeper {
                                keeper.mapping(&mmap, misc, id, Some(since));
                            }
                        }
                        Ok(Record { body: Body::Aux(aux), .. }) => {
                            summary.truncations +=
                                u64::from(aux.flags.contains(hwtrace_abi::AuxFlags::TRUNCATED));
                        }
                        _ => {}
                    }
                }
                _ => {}
            }
        }
        // The record that tells of truncation may itself have been lost.
        let may_have_stopped = batch.is_truncated() || batch.lost() > 0;
        summary.lost_records += batch.lost();
        drop(batch);

        let (index, target) = (self.index, self.events[0].event.target());
        if let Some(Aux::Stream(ring)) = &mut self.aux {
            let trace = ring.read()?;
            let (offset, slices) = (self.aliases.aux_start + trace.offset(), trace.slices());
            self.aux_end = offset + slices.iter().map(|slice| slice.len() as u64).sum::<u64>();
            write_chunk(writer, index, target, offset, &slices, summary).map_err(Error::Output)?;
        }
        Ok(may_have_stopped)
    }

    /// Copies a ring that overwrites itself. Its events must be disabled.
    pub(crate) fn snapshot(
        &mut self,
        writer: &mut Writer<impl Write>,
        summary: &mut Summary,
    ) -> io::Result<()> {
        let Some(Aux::Snapshot(ring, copied)) = &mut self.aux else { return Ok(()) };
        let snapshot = ring.read();
        let (head, bytes) = (snapshot.head(), snapshot.bytes());
        let (offset, trace) = match copied {
            Copied::Position(_) if snapshot.has_wrapped() => (head, bytes),
            Copied::Position(end) => {
                let start = std::mem::replace(end, bytes.len());
                (start as u64, &bytes[start..])
            }
            Copied::Count(end) => {
                let new = head.saturating_sub(std::mem::replace(end, head)).min(bytes.len() as u64);
                (head - new, &bytes[bytes.len() - new as usize..])
            }
        };
        write_chunk(writer, self.index, self.events[0].event.target(), offset, &[trace], summary)
    }

    /// The kernel tells of a loss with the next record, so one at the very end would go unseen.
    pub(crate) fn write_unreported_loss(
        &self,
        writer: &mut Writer<impl Write>,
        summary: &mut Summary,
    ) -> Result<(), Error> {
        let lost_by = |event: &Event| {
            let id = event.id().ok();
            event.read_group().ok()?.iter().find(|reading| reading.id() == id)?.lost()
        };
        let lost: u64 = self.events.iter().filter_map(|opened| lost_by(&opened.event)).sum();
        let count = lost.saturating_sub(self.data.lost());
        if count == 0 {
            return Ok(());
        }
        summary.lost_records += count;
        let first = &self.events[0].event;
        let mut record =
            Record::new(Body::Lost(Lost { id: self.aliases.listed(first.id()?), count }));
        record.origin.cpu = first.target().cpu();
        writer.record(0, &record).map_err(Error::Output)
    }
}

/// An exec clears the ranges of filters of files. But to switch from a task to a child that inherited
/// all its events, the kernel just swaps them, and so gives it the cleared ones. One event that is
/// not inherited rules that out.
fn keep_filters_in(ring: &RingTargets) -> Result<Vec<Event>, hwtrace_event::Error> {
    let (attr, mut events) = (AttrBuilder::dummy().user_only().disabled().build(), Vec::new());
    for tid in ring.recorded.iter().filter_map(|target| target.thread()) {
        match Event::open(&attr, Target::Thread(tid)) {
            Err(error) if error.kind() == ErrorKind::NoSuchProcess => {}
            outcome => events.push(outcome?),
        }
    }
    Ok(events)
}

fn open_on(
    plan: &Plan,
    target: Target,
    sizes: RingSizes,
) -> Result<Vec<OpenEvent>, hwtrace_event::Error> {
    let mut events: Vec<OpenEvent> = Vec::new();
    let users = plan.events[..plan.tracking()].iter().enumerate();
    for (index, planned) in users.filter(|(_, event)| event.runs_on(target.cpu())) {
        let mut attr = planned.attr.clone();
        let is_trace = planned.trace.is_some();
        if is_trace && !plan.snapshots {
            // Waking early leaves most of the ring for the time that it takes us to come.
            attr.aux_watermark = u32::try_from(sizes.aux / 4).unwrap_or(u32::MAX);
            attr.read_format |= ReadFormat::TOTAL_TIME_RUNNING;
        }
        let leader =
            events.iter().find(|opened| planned.is_grouped_with(&plan.events[opened.planned]));
        let event = match leader {
            Some(leader) => leader.event.open_member(&attr)?,
            None => Event::open(&attr, target)?,
        };
        events.push(OpenEvent::new(event, index, is_trace, false));
    }
    Ok(events)
}

fn open_tracking(
    plan: &Plan,
    ring: &RingTargets,
    target: Target,
) -> Result<Vec<OpenEvent>, hwtrace_event::Error> {
    let planned = plan.tracking();
    let mut attr = plan.events[planned].attr.clone();
    // Switches matter only where there is trace to give to a thread.
    if !ring.recorded.contains(&target) {
        attr.flags -= AttrFlags::CONTEXT_SWITCH;
    }
    let event = Event::open(&attr, target)?;
    Ok(vec![OpenEvent::new(event, planned, false, true)])
}

fn write_chunk(
    writer: &mut Writer<impl Write>,
    index: u32,
    target: Target,
    offset: u64,
    trace: &[&[u8]],
    summary: &mut Summary,
) -> io::Result<()> {
    let length: usize = trace.iter().map(|slice| slice.len()).sum();
    if length == 0 {
        return Ok(());
    }
    summary.trace_bytes += length as u64;
    let mut chunk = AuxChunk::new(index, offset);
    (chunk.cpu, chunk.tid) = (target.cpu(), target.thread());
    chunk.reference = raw_counter().map_or(0, |counter| counter.0);
    writer.aux_chunk(&chunk, trace)
}

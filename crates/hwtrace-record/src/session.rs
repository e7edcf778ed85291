use std::fmt;
use std::io::{Seek, Write};
use std::process::ExitStatus;
use std::time::{Duration, SystemTime};

use hwtrace_abi::{Body, SampleType};
use hwtrace_data::Writer;
use hwtrace_event::Event;

use crate::build_ids::BuildIds;
use crate::carried::Carried;
use crate::channel::{Channel, Opened};
use crate::child::Running;
use crate::existing::{Existing, KernelLayout};
use crate::flight::Flight;
use crate::hotplug::Hotplug;
use crate::keep::Keeper;
use crate::machine;
use crate::pace::Pace;
use crate::plan::Plan;
use crate::preamble::Preamble;
use crate::scope::Scope;
use crate::{Error, Firing, Note};

/// The longest that records wait in their rings, and so the most that SIGKILL loses.
const ROUND: Duration = Duration::from_millis(100);
/// While programs start, this is how long one must live for its files to be sure of a copy.
const ROUND_IN_BURST: Duration = Duration::from_millis(10);
/// A command's events hang up just before it can be waited for.
const ROUND_AT_END: Duration = Duration::from_millis(2);

/// A recording in progress.
///
/// If it is dropped, or writing fails, what was written stays readable and the command gets SIGTERM.
#[derive(Debug)]
#[must_use = "dropping it ends the recording"]
pub struct Session<W> {
    writer: Writer<W>,
    setup: Setup,
    /// `None` unless other files may follow.
    carried: Option<Carried>,
    channels: Vec<Channel>,
    command: Option<Running>,
    flight: Flight,
    build_ids: BuildIds,
    keeper: Option<Keeper>,
    /// `None` for a file, on which no reader waits.
    pace: Option<Pace>,
    summary: Summary,
}

/// What was settled before the start, and serves again for a new file or a new CPU.
#[derive(Debug)]
pub(crate) struct Setup {
    pub(crate) plan: Plan,
    pub(crate) preamble: Preamble,
    pub(crate) hotplug: Hotplug,
}

// A program that records itself steps the session on another thread.
const _: () = {
    const fn is_send<T: Send>() {}
    is_send::<Session<std::fs::File>>();
};

/// What a recording holds, and what it lost.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Ordinary samples.
    pub samples: u64,
    /// Bytes of hardware trace.
    pub trace_bytes: u64,
    /// Records that the kernel dropped because a ring was full.
    pub lost_records: u64,
    /// How often hardware trace was lost.
    pub truncations: u64,
    /// The calls that took a snapshot. Those that come before the session wakes share one.
    pub firings: Vec<Firing>,
    /// How the command ended, if it has.
    pub status: Option<ExitStatus>,
    /// What to tell the user, beyond the [notes](crate::Ready::notes) from before the start.
    pub notes: Vec<Note>,
}

impl<W: Write> Session<W> {
    #[expect(clippy::too_many_arguments, reason = "each is a part that starting has made")]
    pub(crate) fn new(
        writer: Writer<W>,
        mut setup: Setup,
        channels: Vec<Channel>,
        command: Option<Running>,
        flight: Flight,
        build_ids: BuildIds,
        keeper: Option<Keeper>,
        notes: Vec<Note>,
    ) -> Self {
        let summary = Summary { notes, ..Summary::default() };
        setup.plan.windows.start();
        Self {
            writer,
            setup,
            carried: None,
            channels,
            command,
            flight,
            build_ids,
            keeper,
            pace: None,
            summary,
        }
    }

    pub(crate) fn paced(self) -> Self {
        Self { pace: Some(Pace::new()), ..self }
    }

    pub(crate) fn carrying(self, carried: Carried) -> Self {
        Self { carried: Some(carried), ..self }
    }

    /// The size of the file so far.
    pub(crate) fn position(&self) -> u64 {
        self.writer.position()
    }

    /// What the recording holds so far, and what it has lost.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub(crate) fn switch_on(&mut self) -> Result<(), Error> {
        self.setup.plan.windows.set_open(true);
        self.set_enabled(true, |_| true)
    }

    /// Also empties the rings, and lends what they were written to.
    pub(crate) fn switch_off(&mut self) -> Result<&mut W, Error> {
        self.set_enabled(false, |_| true)?;
        self.setup.plan.windows.set_open(false);
        self.drain(false)?;
        self.writer.finish_round().map_err(Error::Output)?;
        Ok(self.writer.get_mut())
    }

    /// Records until the command or, if there is none, all that is recorded has ended.
    pub fn run(mut self) -> Result<(W, Summary), Error> {
        while self.step()? {}
        self.finish()
    }

    /// Waits for data, a signal or a tenth of a second, and copies what has come.
    ///
    /// Returns false once the command or, if there is none, all that is recorded has ended, or the
    /// last [window](crate::Recorder::window) has closed.
    pub fn step(&mut self) -> Result<bool, Error> {
        // CPUs that have gone offline may come back.
        let is_system = matches!(self.setup.plan.scope, Scope::System);
        let any_living =
            |channels: &[Channel]| is_system || channels.iter().any(Channel::is_recording);
        let timeout = if !any_living(&self.channels) {
            ROUND_AT_END
        } else if self.keeper.as_ref().is_some_and(Keeper::expects_programs) {
            ROUND_IN_BURST
        } else {
            ROUND
        };
        let timeout = timeout.min(self.setup.plan.windows.time_left());
        let timeout = self.pace.as_ref().map_or(timeout, |pace| pace.time_left().min(timeout));
        let states = self.flight.poll(self.channels.iter().filter_map(Channel::living), timeout)?;
        let living = self.channels.iter_mut().filter(|channel| channel.living().is_some());
        living
            .zip(states)
            .filter(|(_, state)| state.is_hung_up())
            .for_each(|(channel, _)| channel.hang_up());
        if !self.setup.plan.windows.is_open() {
            self.flight.ignore_calls();
        } else if self.flight.has_fired(&mut self.summary.firings)? {
            self.snapshot()?;
        }
        let is_due = match &mut self.pace {
            Some(pace) if self.setup.plan.windows.is_open() => {
                pace.begin_round(&mut self.channels)?
            }
            Some(pace) => pace.begin_round(&mut [])?,
            None => false,
        };
        if self.setup.plan.windows.advance() {
            self.set_enabled(self.setup.plan.windows.is_open(), |_| true)?;
        }
        self.drain(true)?;
        self.follow_cpus()?;
        if self.setup.plan.windows.are_over() {
            return Ok(false);
        }
        if is_due {
            self.end_paced_round().map_err(Error::Output)?;
        }
        let goes_on = || any_living(&self.channels) && !self.flight.has_enough();
        Ok(self.command.as_mut().map_or_else(goes_on, Running::is_running))
    }

    /// Keeps the trace that the rings hold now, if this is a recording of [snapshots](crate::Recorder::snapshots).
    pub fn snapshot(&mut self) -> Result<(), Error> {
        if !self.channels.iter().any(Channel::takes_snapshots) || self.flight.has_enough() {
            return Ok(());
        }
        self.channels.iter().flat_map(Channel::trace_events).try_for_each(Event::disable)?;
        self.drain(false)?;
        self.copy_snapshots()?;
        self.flight.count_snapshot();
        self.set_enabled(true, |opened| opened.is_trace)
    }

    /// Stops, takes a last snapshot if there are snapshots, and completes the recording.
    ///
    /// A command that still runs after half a second gets SIGTERM, and five more seconds to end.
    /// It then waits for the [copies of binaries](crate::Recorder::keep_binaries).
    pub fn finish(mut self) -> Result<(W, Summary), Error> {
        // Tracking stops last, so that all trace has its side band.
        let mut events: Vec<_> = self.channels.iter().flat_map(|channel| &channel.events).collect();
        events.sort_by_key(|opened| opened.is_tracking);
        events.into_iter().try_for_each(|opened| opened.event.disable())?;
        self.drain(false)?;
        if self.flight.wants_last_snapshot(&mut self.summary.firings)? {
            self.copy_snapshots()?;
        }
        let Self { mut writer, channels, command, flight, build_ids, keeper, mut summary, .. } =
            self;
        channels
            .into_iter()
            .try_for_each(|channel| channel.write_unreported_loss(&mut writer, &mut summary))?;
        writer.metadata_mut().build_ids.extend(build_ids.into_entries());
        let out = writer.finish().map_err(Error::Output)?;
        summary.notes.extend(flight.finish());
        summary.status = command.and_then(Running::end);
        summary.notes.extend(keeper.into_iter().flat_map(Keeper::finish));
        Ok((out, summary))
    }

    /// Completes the file and goes on in `out`. Gives back what the complete one was written to.
    pub(crate) fn switch_file(&mut self, out: W) -> Result<W, Error>
    where
        W: Seek,
    {
        let why = "only a session that a rotation has started can switch files";
        self.carried.as_mut().ok_or_else(|| Error::Options(why.to_owned()))?.begin_switch();
        self.drain(true)?;
        let (mut writer, mut build_ids) = self.begin_file(out).map_err(Error::Output)?;

        // Trace must not straddle the files, and the first count in each is taken to start from 0.
        let reads = |opened: &Opened| opened.event.attr().sample_type.contains(SampleType::READ);
        let must_pause = |opened: &Opened| opened.is_trace || reads(opened);
        self.drain(true)?;
        self.set_enabled(false, must_pause)?;
        self.drain(false)?;
        if self.flight.wants_last_snapshot(&mut self.summary.firings)? {
            self.copy_snapshots()?;
            self.flight.count_snapshot();
        }
        let mut events = self.channels.iter().flat_map(|channel| &channel.events);
        events.try_for_each(|opened| if reads(opened) { opened.event.reset() } else { Ok(()) })?;
        self.set_enabled(true, must_pause)?;

        if let Some(carried) = &mut self.carried {
            let outcome = carried.end_switch(&mut writer, |record| {
                if let Body::Mmap(mmap) = &record.body {
                    build_ids.reported(mmap, record.misc, SystemTime::UNIX_EPOCH);
                }
            });
            outcome.and_then(|()| writer.finish_round()).map_err(Error::Output)?;
        }
        let mut complete = std::mem::replace(&mut self.writer, writer);
        let listed = std::mem::replace(&mut self.build_ids, build_ids).into_entries();
        complete.metadata_mut().build_ids.extend(listed);
        complete.finish().map_err(Error::Output)
    }

    fn begin_file(&mut self, out: W) -> std::io::Result<(Writer<W>, BuildIds)>
    where
        W: Seek,
    {
        let Setup { plan, preamble, .. } = &mut self.setup;
        if let Some((layout, _)) = &mut preamble.kernel
            && let Some(now) = KernelLayout::read()
        {
            *layout = now;
        }
        let started = self.carried.as_mut().map(Carried::processes).unwrap_or_default();
        let processes =
            if matches!(plan.scope, Scope::System) { plan.scope.processes() } else { started };
        let mut writer = Writer::file_with_early_metadata(out, preamble.header.clone())?;
        let mut build_ids = BuildIds::default();
        let existing = Existing::new(&mut writer, &mut build_ids, self.keeper.as_mut());
        preamble.write(existing.after(&self.build_ids), &processes)?;
        Ok((writer, build_ids))
    }

    /// Switches those of the user's events that are `chosen`. None comes on outside a window.
    fn set_enabled(&self, on: bool, chosen: impl Fn(&Opened) -> bool) -> Result<(), Error> {
        let events = self.channels.iter().flat_map(|channel| &channel.events);
        let mut events = events.filter(|opened| !opened.is_tracking && chosen(opened));
        if !on {
            events.try_for_each(|opened| opened.event.disable())?;
        } else if self.setup.plan.windows.is_open() {
            let events = events.filter(|opened| !opened.is_trace || !self.flight.has_enough());
            // Going backward enables a group's leader last.
            events.rev().try_for_each(|opened| opened.event.enable())?;
        }
        Ok(())
    }

    /// Closes the rings of CPUs that have gone, and opens those of CPUs that have come.
    fn follow_cpus(&mut self) -> Result<(), Error> {
        if !self.setup.hotplug.look(&self.setup.plan, &mut self.summary.notes) {
            return Ok(());
        }
        let stopped = self.setup.hotplug.stopped(&self.channels);
        if !stopped.is_empty() {
            self.drain(true)?;
        }
        let Setup { plan, preamble, hotplug } = &mut self.setup;
        for mut channel in self.channels.extract_if(.., |it| stopped.contains(&it.index)) {
            channel.snapshot(&mut self.writer, &mut self.summary).map_err(Error::Output)?;
            channel.write_unreported_loss(&mut self.writer, &mut self.summary)?;
            hotplug.close(channel);
        }
        let joined = hotplug.open_missing(plan, preamble, &self.channels, &mut self.summary.notes);
        if joined.is_empty() {
            return Ok(());
        }
        let events = joined.iter().flat_map(|channel| &channel.events);
        events.filter(|opened| opened.is_tracking).try_for_each(|opened| opened.event.enable())?;
        let (now, maps_data) = (machine::wall_clock(plan.clock), preamble.maps_data);
        self.channels.extend(joined);
        self.set_enabled(true, |_| true)?;

        // What was started or mapped on those CPUs before we noticed them has gone unreported.
        let Some(now) = now else { return Ok(()) };
        let existing = Existing::new(&mut self.writer, &mut self.build_ids, self.keeper.as_mut());
        let (mut existing, processes) = (existing.again(now.time), Scope::System.processes());
        processes
            .iter()
            .try_for_each(|&pid| existing.process(pid, maps_data))
            .map_err(Error::Output)
    }

    fn drain(&mut self, resume: bool) -> Result<(), Error> {
        let (before, resume) =
            (self.writer.position(), resume && self.setup.plan.windows.is_open());
        for channel in &mut self.channels {
            let (build_ids, keeper) = (&mut self.build_ids, self.keeper.as_mut());
            let (carried, summary) = (self.carried.as_mut(), &mut self.summary);
            if channel.drain(&mut self.writer, build_ids, keeper, carried, summary)? && resume {
                channel.trace_events().try_for_each(Event::resume)?;
            }
        }
        self.keeper.iter_mut().for_each(Keeper::end_round);
        self.end_round(before)
    }

    fn copy_snapshots(&mut self) -> Result<(), Error> {
        let before = self.writer.position();
        let mut channels = self.channels.iter_mut();
        channels
            .try_for_each(|channel| channel.snapshot(&mut self.writer, &mut self.summary))
            .map_err(Error::Output)?;
        self.end_round(before)
    }

    fn end_paced_round(&mut self) -> std::io::Result<()> {
        let (Some(pace), Setup { plan, preamble, .. }) = (&mut self.pace, &self.setup) else {
            return Ok(());
        };
        pace.end_round(&mut self.writer, || {
            let event = preamble.header.events.first()?;
            // A snapshot may be of any age, so its reader must not be led to forget.
            let is_wanted = event.attr.sample_type.contains(SampleType::TIME)
                && !self.channels.iter().any(Channel::takes_snapshots);
            let id = *event.ids.first().filter(|_| is_wanted)?;
            Some((machine::wall_clock(plan.clock)?.time, id))
        })
    }

    fn end_round(&mut self, start: u64) -> Result<(), Error> {
        if self.writer.position() == start || self.pace.is_some() {
            Ok(())
        } else {
            self.writer.finish_round().map_err(Error::Output)
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.samples, self.trace_bytes) {
            (samples, 0) => write!(f, "{samples} samples")?,
            (0, bytes) => write!(f, "{bytes} bytes of trace")?,
            (samples, bytes) => write!(f, "{samples} samples and {bytes} bytes of trace")?,
        }
        if self.lost_records > 0 {
            write!(f, "; {} records were lost, so try larger rings", self.lost_records)?;
        }
        if self.truncations > 0 && self.trace_bytes == 0 {
            f.write_str("; tracing could not start, as when another process has the sink")?;
        } else if self.truncations > 0 {
            write!(
                f,
                "; trace was lost {} times, so try a larger AUX ring or a longer period",
                self.truncations
            )?;
        }
        Ok(())
    }
}

use std::io::{Seek, Write};
use std::time::{Duration, SystemTime};

use hwtrace_abi::{Body, SampleType};
use hwtrace_data::Writer;

use crate::build_ids::BuildIds;
use crate::carry_over::CarryOver;
use crate::channel::{Channel, OpenEvent};
use crate::child::RunningChild;
use crate::hotplug::Hotplug;
use crate::keep::Keeper;
use crate::machine;
use crate::plan::Plan;
use crate::preamble::Preamble;
use crate::round_timer::RoundTimer;
use crate::scope::Scope;
use crate::snapshots::SnapshotPolicy;
use crate::synthesize::{KernelLayout, Synthesizer};
use crate::{Error, Note, Summary};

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
    carry_over: Option<CarryOver>,
    channels: Vec<Channel>,
    command: Option<RunningChild>,
    policy: SnapshotPolicy,
    build_ids: BuildIds,
    keeper: Option<Keeper>,
    /// `None` for a file, on which no reader waits.
    timer: Option<RoundTimer>,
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

impl<W: Write> Session<W> {
    #[expect(clippy::too_many_arguments, reason = "each is a part that starting has made")]
    pub(crate) fn new(
        writer: Writer<W>,
        mut setup: Setup,
        channels: Vec<Channel>,
        command: Option<RunningChild>,
        policy: SnapshotPolicy,
        build_ids: BuildIds,
        keeper: Option<Keeper>,
        notes: Vec<Note>,
    ) -> Self {
        let summary = Summary { notes, ..Summary::default() };
        setup.plan.windows.start();
        Self {
            writer,
            setup,
            carry_over: None,
            channels,
            command,
            policy,
            build_ids,
            keeper,
            timer: None,
            summary,
        }
    }

    pub(crate) fn with_round_timer(self) -> Self {
        Self { timer: Some(RoundTimer::new()), ..self }
    }

    pub(crate) fn with_carry_over(self, carry_over: CarryOver) -> Self {
        Self { carry_over: Some(carry_over), ..self }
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
        let timeout = self.timer.as_ref().map_or(timeout, |timer| timer.time_left().min(timeout));
        let states = self.policy.poll(self.channels.iter().filter_map(Channel::living), timeout)?;
        let living = self.channels.iter_mut().filter(|channel| channel.living().is_some());
        for (channel, state) in living.zip(states) {
            if state.is_hung_up() {
                channel.hang_up();
            }
        }
        if !self.setup.plan.windows.is_open() {
            self.policy.ignore_calls();
        } else if self.policy.has_fired(&mut self.summary.firings)? {
            self.snapshot()?;
        }
        let is_due = match &mut self.timer {
            Some(timer) if self.setup.plan.windows.is_open() => {
                timer.begin_round(&mut self.channels)?
            }
            Some(timer) => timer.begin_round(&mut [])?,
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
            self.end_timed_round().map_err(Error::Output)?;
        }
        match &mut self.command {
            Some(command) => Ok(command.is_running()),
            None => Ok(any_living(&self.channels) && !self.policy.has_enough()),
        }
    }

    /// Keeps the trace that the rings hold now, if this is a recording of [snapshots](crate::Recorder::snapshots).
    pub fn snapshot(&mut self) -> Result<(), Error> {
        if !self.channels.iter().any(Channel::takes_snapshots) || self.policy.has_enough() {
            return Ok(());
        }
        for event in self.channels.iter().flat_map(Channel::trace_events) {
            event.disable()?;
        }
        self.drain(false)?;
        self.copy_snapshots()?;
        self.policy.count_snapshot();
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
        for opened in events {
            opened.event.disable()?;
        }
        self.drain(false)?;
        if self.policy.wants_last_snapshot(&mut self.summary.firings)? {
            self.copy_snapshots()?;
        }
        let Self { mut writer, channels, command, policy, build_ids, keeper, mut summary, .. } =
            self;
        for channel in channels {
            channel.write_unreported_loss(&mut writer, &mut summary)?;
        }
        writer.metadata_mut().build_ids.extend(build_ids.into_entries());
        let out = writer.finish().map_err(Error::Output)?;
        summary.notes.extend(policy.finish());
        summary.status = command.and_then(RunningChild::end);
        if let Some(keeper) = keeper {
            summary.notes.extend(keeper.finish());
        }
        Ok((out, summary))
    }

    /// Completes the file and goes on in `out`. Gives back what the complete one was written to.
    pub(crate) fn switch_file(&mut self, out: W) -> Result<W, Error>
    where
        W: Seek,
    {
        let why = "only a session that a rotation has started can switch files";
        self.carry_over.as_mut().ok_or_else(|| Error::Options(why.to_owned()))?.begin_switch();
        self.drain(true)?;
        let (mut writer, mut build_ids) = self.begin_file(out).map_err(Error::Output)?;

        // Trace must not straddle the files, and the first count in each is taken to start from 0.
        let reads = |opened: &OpenEvent| opened.event.attr().sample_type.contains(SampleType::READ);
        let must_pause = |opened: &OpenEvent| opened.is_trace || reads(opened);
        self.drain(true)?;
        self.set_enabled(false, must_pause)?;
        self.drain(false)?;
        if self.policy.wants_last_snapshot(&mut self.summary.firings)? {
            self.copy_snapshots()?;
            self.policy.count_snapshot();
        }
        let events = self.channels.iter().flat_map(|channel| &channel.events);
        for opened in events.filter(|opened| reads(opened)) {
            opened.event.reset()?;
        }
        self.set_enabled(true, must_pause)?;

        if let Some(carry_over) = &mut self.carry_over {
            let outcome = carry_over.end_switch(&mut writer, |record| {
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
        let started = self.carry_over.as_mut().map(CarryOver::processes).unwrap_or_default();
        let processes =
            if matches!(plan.scope, Scope::System) { plan.scope.processes() } else { started };
        let mut writer = Writer::file_with_early_metadata(out, preamble.header.clone())?;
        let mut build_ids = BuildIds::default();
        let synthesizer = Synthesizer::new(&mut writer, &mut build_ids, self.keeper.as_mut());
        preamble.write(synthesizer.after(&self.build_ids), &processes)?;
        Ok((writer, build_ids))
    }

    /// Switches those of the user's events that are `chosen`. None comes on outside a window.
    fn set_enabled(&self, on: bool, chosen: impl Fn(&OpenEvent) -> bool) -> Result<(), Error> {
        let events = self.channels.iter().flat_map(|channel| &channel.events);
        let events = events.filter(|opened| !opened.is_tracking && chosen(opened));
        if !on {
            for opened in events {
                opened.event.disable()?;
            }
        } else if self.setup.plan.windows.is_open() {
            let events = events.filter(|opened| !opened.is_trace || !self.policy.has_enough());
            // Going backward enables a group's leader last.
            for opened in events.rev() {
                opened.event.enable()?;
            }
        }
        Ok(())
    }

    /// Closes the rings of CPUs that have gone, and opens those of CPUs that have come.
    fn follow_cpus(&mut self) -> Result<(), Error> {
        if !self.setup.hotplug.read_online(&self.setup.plan, &mut self.summary.notes) {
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
        for opened in events.filter(|opened| opened.is_tracking) {
            opened.event.enable()?;
        }
        let (now, maps_data) = (machine::wall_clock(plan.clock), preamble.maps_data);
        self.channels.extend(joined);
        self.set_enabled(true, |_| true)?;

        // What was started or mapped on those CPUs before we noticed them has gone unreported.
        let Some(now) = now else { return Ok(()) };
        let synthesizer =
            Synthesizer::new(&mut self.writer, &mut self.build_ids, self.keeper.as_mut());
        let mut synthesizer = synthesizer.again(now.time);
        for pid in Scope::System.processes() {
            synthesizer.process(pid, maps_data).map_err(Error::Output)?;
        }
        Ok(())
    }

    fn drain(&mut self, resume: bool) -> Result<(), Error> {
        let before = self.writer.position();
        let resume = resume && self.setup.plan.windows.is_open();
        for channel in &mut self.channels {
            let (build_ids, keeper) = (&mut self.build_ids, self.keeper.as_mut());
            let (carry_over, summary) = (self.carry_over.as_mut(), &mut self.summary);
            if channel.drain(&mut self.writer, build_ids, keeper, carry_over, summary)? && resume {
                for event in channel.trace_events() {
                    event.resume()?;
                }
            }
        }
        if let Some(keeper) = &mut self.keeper {
            keeper.end_round();
        }
        self.end_round(before)
    }

    fn copy_snapshots(&mut self) -> Result<(), Error> {
        let before = self.writer.position();
        for channel in &mut self.channels {
            channel.snapshot(&mut self.writer, &mut self.summary).map_err(Error::Output)?;
        }
        self.end_round(before)
    }

    fn end_timed_round(&mut self) -> std::io::Result<()> {
        let (Some(timer), Setup { plan, preamble, .. }) = (&mut self.timer, &self.setup) else {
            return Ok(());
        };
        timer.end_round(&mut self.writer, || {
            let event = preamble.header.events.first()?;
            // A snapshot may be of any age, so its reader must not be led to forget.
            let is_wanted = event.attr.sample_type.contains(SampleType::TIME)
                && !self.channels.iter().any(Channel::takes_snapshots);
            let id = *event.ids.first().filter(|_| is_wanted)?;
            Some((machine::wall_clock(plan.clock)?.time, id))
        })
    }

    fn end_round(&mut self, start: u64) -> Result<(), Error> {
        if self.writer.position() == start || self.timer.is_some() {
            Ok(())
        } else {
            self.writer.finish_round().map_err(Error::Output)
        }
    }
}

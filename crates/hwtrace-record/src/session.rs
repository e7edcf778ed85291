use std::fmt;
use std::io::Write;
use std::process::ExitStatus;
use std::time::Duration;

use hwtrace_data::Writer;
use hwtrace_event::Event;

use crate::build_ids::BuildIds;
use crate::channel::Channel;
use crate::child::Running;
use crate::flight::Flight;
use crate::keep::Keeper;
use crate::pace::Pace;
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
    channels: Vec<Channel>,
    command: Option<Running>,
    flight: Flight,
    build_ids: BuildIds,
    keeper: Option<Keeper>,
    /// `None` for a file, on which no reader waits.
    pace: Option<Pace>,
    summary: Summary,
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
    pub(crate) fn new(
        writer: Writer<W>,
        channels: Vec<Channel>,
        command: Option<Running>,
        flight: Flight,
        build_ids: BuildIds,
        keeper: Option<Keeper>,
        notes: Vec<Note>,
    ) -> Self {
        let summary = Summary { notes, ..Summary::default() };
        Self { writer, channels, command, flight, build_ids, keeper, pace: None, summary }
    }

    pub(crate) fn paced(self) -> Self {
        Self { pace: Some(Pace::new()), ..self }
    }

    /// Records until the command or, if there is none, all that is recorded has ended.
    pub fn run(mut self) -> Result<(W, Summary), Error> {
        while self.step()? {}
        self.finish()
    }

    /// Waits for data, a signal or a tenth of a second, and copies what has come.
    ///
    /// Returns false once the command or, if there is none, all that is recorded has ended.
    pub fn step(&mut self) -> Result<bool, Error> {
        let any_living = |channels: &[Channel]| channels.iter().any(Channel::is_recording);
        let timeout = if !any_living(&self.channels) {
            ROUND_AT_END
        } else if self.keeper.as_ref().is_some_and(Keeper::expects_programs) {
            ROUND_IN_BURST
        } else {
            ROUND
        };
        let timeout = self.pace.as_ref().map_or(timeout, |pace| pace.time_left().min(timeout));
        let states = self.flight.poll(self.channels.iter().filter_map(Channel::living), timeout)?;
        let living = self.channels.iter_mut().filter(|channel| channel.living().is_some());
        living
            .zip(states)
            .filter(|(_, state)| state.is_hung_up())
            .for_each(|(channel, _)| channel.hang_up());
        if self.flight.has_fired(&mut self.summary.firings)? {
            self.snapshot()?;
        }
        let is_due = match &mut self.pace {
            Some(pace) => pace.begin_round(&mut self.channels)?,
            None => false,
        };
        self.drain(true)?;
        if is_due {
            self.writer.finish_round().map_err(Error::Output)?;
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
        if self.flight.has_enough() {
            return Ok(());
        }
        Ok(self.channels.iter().flat_map(Channel::trace_events).try_for_each(Event::enable)?)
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

    fn drain(&mut self, resume: bool) -> Result<(), Error> {
        let before = self.writer.position();
        for channel in &mut self.channels {
            let (build_ids, keeper) = (&mut self.build_ids, self.keeper.as_mut());
            if channel.drain(&mut self.writer, build_ids, keeper, &mut self.summary)? && resume {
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

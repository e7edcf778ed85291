//! Keeps a stream's rounds coming, so that its reader need not wait for a ring to fill.
//!
//! FINISHED_ROUND promises that nothing will come that is older than the round before. So a reader
//! lets go of a row one round late, and rounds must go on while the program is quiet. To make the
//! promise hold for trace too, a round ends only after the hardware has handed over what it holds.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use hwtrace_abi::{Body, EventId, Record, Throttle};
use hwtrace_data::Writer;
use hwtrace_time::Time;

use crate::Error;
use crate::channel::Channel;

const ROUND: Duration = Duration::from_millis(100);
/// After so many rounds with no record, the stream is told the time.
const QUIET_ROUNDS: u32 = 5;

#[derive(Debug)]
pub(crate) struct RoundTimer {
    due: Instant,
    /// The stream's size when the last round ended, and how many in a row have been empty.
    position: u64,
    quiet_rounds: u32,
}

impl RoundTimer {
    pub(crate) fn new() -> Self {
        Self { due: Instant::now() + ROUND, position: 0, quiet_rounds: 0 }
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    /// If a round is due, brings all trace into the rings and returns true.
    pub(crate) fn begin_round(&mut self, channels: &mut [Channel]) -> Result<bool, Error> {
        if !self.time_left().is_zero() {
            return Ok(false);
        }
        self.due = Instant::now() + ROUND;
        publish_trace(channels)?;
        Ok(true)
    }

    /// A reader has no clock but the records', and could never end an interval of a quiet program.
    /// So a quiet stream gets an UNTHROTTLE, which has a time and changes nothing for any reader.
    pub(crate) fn end_round(
        &mut self,
        writer: &mut Writer<impl Write>,
        now: impl FnOnce() -> Option<(Time, EventId)>,
    ) -> io::Result<()> {
        let is_quiet = writer.position() == self.position;
        self.quiet_rounds = if is_quiet { self.quiet_rounds + 1 } else { 0 };
        if self.quiet_rounds == QUIET_ROUNDS {
            self.quiet_rounds = 0;
            if let Some((time, id)) = now() {
                let mut record =
                    Record::new(Body::Unthrottle(Throttle { time, id, stream_id: id }));
                record.origin.time = Some(time);
                writer.record(0, &record)?;
            }
        }
        writer.finish_round()?;
        self.position = writer.position();
        Ok(())
    }
}

/// Drivers publish trace at the ring's watermark or when the event stops, and most CoreSight sinks
/// only then.
fn publish_trace(channels: &mut [Channel]) -> Result<(), Error> {
    let (mut ran, mut is_held_back) = (0, false);
    for channel in channels.iter_mut() {
        if channel.restart_trace()? {
            ran += 1;
            is_held_back |= channel.is_sink_silent();
        }
    }
    // A sink that CPUs share is emptied only by the last of them to stop.
    if ran > 1 && is_held_back {
        let events = || channels.iter().flat_map(Channel::trace_events);
        for event in events() {
            event.disable()?;
        }
        for event in events() {
            event.enable()?;
        }
    }
    Ok(())
}

//! Keeps a stream's rounds coming, so that its reader need not wait for a ring to fill.
//!
//! FINISHED_ROUND promises that nothing will come that is older than the round before. So a reader
//! lets go of a row one round late, and rounds must go on while the program is quiet. To make the
//! promise hold for trace too, a round ends only after the hardware has handed over what it holds.

use std::time::{Duration, Instant};

use crate::Error;
use crate::channel::Channel;

const ROUND: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Pace {
    due: Instant,
}

impl Pace {
    pub(crate) fn new() -> Self {
        Self { due: Instant::now() + ROUND }
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    /// If a round is due, brings all trace into the rings and returns true.
    pub(crate) fn begin_round(&mut self, channels: &mut [Channel]) -> Result<bool, Error> {
        if !self.time_left().is_zero() {
            return Ok(false);
        }
        *self = Self::new();
        publish_trace(channels)?;
        Ok(true)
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
        events().try_for_each(|event| event.disable())?;
        events().try_for_each(|event| event.enable())?;
    }
    Ok(())
}

//! When a recording of snapshots takes one, and when it has enough.

use std::num::NonZeroU64;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use hwtrace_event::{Readiness, poll};

use crate::child::{Held, Running};
use crate::trigger::{Firing, Watch};
use crate::{Error, Note};

#[derive(Debug, Default)]
pub(crate) struct Flight {
    /// It goes once there are enough snapshots, so that the program runs at full speed again.
    watch: Option<Watch>,
    snapshots_left: Option<u64>,
    notes: Vec<Note>,
}

impl Flight {
    pub(crate) fn new(watch: Option<Watch>, max_snapshots: Option<NonZeroU64>) -> Self {
        Self { watch, snapshots_left: max_snapshots.map(NonZeroU64::get), notes: Vec::new() }
    }

    /// Lets the command run.
    pub(crate) fn start(&mut self, command: Option<Held>) -> Result<Option<Running>, Error> {
        match &mut self.watch {
            Some(watch) => watch.start(command, &mut self.notes),
            None => command.map(Held::release).transpose(),
        }
    }

    /// As [`poll`], but it also returns when the trigger fires.
    pub(crate) fn poll<'a>(
        &mut self,
        descriptors: impl Iterator<Item = BorrowedFd<'a>>,
        timeout: Duration,
    ) -> Result<Vec<Readiness>, Error> {
        match &mut self.watch {
            Some(watch) => watch.poll(&Vec::from_iter(descriptors), timeout),
            None => Ok(poll(descriptors, Some(timeout))?),
        }
    }

    /// Adds the call that wants a snapshot, and returns whether there is one.
    pub(crate) fn has_fired(&mut self, firings: &mut Vec<Firing>) -> Result<bool, Error> {
        let firing = self.watch.as_mut().map(Watch::take_firing).transpose()?.flatten();
        firings.extend(firing);
        Ok(firing.is_some())
    }

    pub(crate) fn ignore_calls(&mut self) {
        self.watch.iter_mut().for_each(Watch::ignore_calls);
    }

    /// With a trigger, the end of the recording is of no interest in itself.
    pub(crate) fn wants_last_snapshot(&mut self, firings: &mut Vec<Firing>) -> Result<bool, Error> {
        Ok(!self.has_enough() && (self.watch.is_none() || self.has_fired(firings)?))
    }

    pub(crate) fn count_snapshot(&mut self) {
        self.snapshots_left = self.snapshots_left.map(|left| left.saturating_sub(1));
        if self.has_enough() {
            self.notes.extend(self.watch.take().into_iter().flat_map(Watch::finish));
        }
    }

    pub(crate) fn has_enough(&self) -> bool {
        self.snapshots_left == Some(0)
    }

    pub(crate) fn finish(self) -> impl Iterator<Item = Note> {
        self.notes.into_iter().chain(self.watch.into_iter().flat_map(Watch::finish))
    }
}

//! When a recording of snapshots takes one, and when it has enough.

use std::num::NonZeroU64;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use hwtrace_event::{Readiness, poll};

use crate::child::{HeldChild, RunningChild};
use crate::watch::Watcher;
use crate::{Error, Firing, Note};

#[derive(Debug, Default)]
pub(crate) struct SnapshotPolicy {
    /// It goes once there are enough snapshots, so that the program runs at full speed again.
    watcher: Option<Watcher>,
    snapshots_left: Option<u64>,
    notes: Vec<Note>,
}

impl SnapshotPolicy {
    pub(crate) fn new(watcher: Option<Watcher>, max_snapshots: Option<NonZeroU64>) -> Self {
        Self { watcher, snapshots_left: max_snapshots.map(NonZeroU64::get), notes: Vec::new() }
    }

    /// Lets the command run.
    pub(crate) fn start(
        &mut self,
        command: Option<HeldChild>,
    ) -> Result<Option<RunningChild>, Error> {
        match &mut self.watcher {
            Some(watcher) => watcher.start(command, &mut self.notes),
            None => command.map(HeldChild::release).transpose(),
        }
    }

    /// As [`poll`], but it also returns when the trigger fires.
    pub(crate) fn poll<'a>(
        &mut self,
        descriptors: impl Iterator<Item = BorrowedFd<'a>>,
        timeout: Duration,
    ) -> Result<Vec<Readiness>, Error> {
        match &mut self.watcher {
            Some(watcher) => watcher.poll(&Vec::from_iter(descriptors), timeout),
            None => Ok(poll(descriptors, Some(timeout))?),
        }
    }

    /// Adds the call that wants a snapshot, and returns whether there is one.
    pub(crate) fn has_fired(&mut self, firings: &mut Vec<Firing>) -> Result<bool, Error> {
        let Some(watcher) = &mut self.watcher else { return Ok(false) };
        let firing = watcher.take_firing()?;
        firings.extend(firing);
        Ok(firing.is_some())
    }

    pub(crate) fn ignore_calls(&mut self) {
        if let Some(watcher) = &mut self.watcher {
            watcher.ignore_calls();
        }
    }

    /// With a trigger, the end of the recording is of no interest in itself.
    pub(crate) fn wants_last_snapshot(&mut self, firings: &mut Vec<Firing>) -> Result<bool, Error> {
        Ok(!self.has_enough() && (self.watcher.is_none() || self.has_fired(firings)?))
    }

    pub(crate) fn count_snapshot(&mut self) {
        self.snapshots_left = self.snapshots_left.map(|left| left.saturating_sub(1));
        if self.has_enough()
            && let Some(watcher) = self.watcher.take()
        {
            self.notes.extend(watcher.finish());
        }
    }

    pub(crate) fn has_enough(&self) -> bool {
        self.snapshots_left == Some(0)
    }

    pub(crate) fn finish(self) -> impl Iterator<Item = Note> {
        self.notes.into_iter().chain(self.watcher.into_iter().flat_map(Watcher::finish))
    }
}

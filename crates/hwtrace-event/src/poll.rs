use std::os::fd::BorrowedFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout};

use crate::Error;

/// What [`poll`] found for one descriptor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Readiness {
    is_readable: bool,
    is_hung_up: bool,
}

impl Readiness {
    /// Whether there is something to read. For an event, a ring has passed its watermark.
    pub fn is_readable(self) -> bool {
        self.is_readable
    }

    /// Whether no more will come. An event's thread has ended with all its heirs, or it has no ring.
    ///
    /// Its rings may still hold something. Leave it out of later polls, or they return at once.
    pub fn is_hung_up(self) -> bool {
        self.is_hung_up
    }
}

/// Waits for events or other descriptors, and gives the state of each, in order.
///
/// After the timeout or a signal, it returns with none of them ready.
pub fn poll<'a>(
    descriptors: impl IntoIterator<Item = BorrowedFd<'a>>,
    timeout: Option<Duration>,
) -> Result<Vec<Readiness>, Error> {
    let mut polled: Vec<_> =
        descriptors.into_iter().map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
    // Rounding down would make a loop spin through its last millisecond.
    let timeout = timeout.map_or(PollTimeout::NONE, |timeout| {
        timeout.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(PollTimeout::MAX)
    });
    match nix::poll::poll(&mut polled, timeout) {
        Ok(_) | Err(Errno::EINTR) => Ok(polled.iter().map(readiness).collect()),
        Err(errno) => Err(Error::os("wait for events", errno)),
    }
}

fn readiness(polled: &PollFd<'_>) -> Readiness {
    let has = |flags| polled.revents().is_some_and(|found| found.intersects(flags));
    Readiness {
        is_readable: has(PollFlags::POLLIN),
        is_hung_up: has(PollFlags::POLLHUP | PollFlags::POLLERR | PollFlags::POLLNVAL),
    }
}

use std::ffi::CString;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hwtrace_abi::{Attr, AttrFlags, Counts, Endian, EventId, ReadFormat, Reader};
use nix::errno::Errno;

use crate::page::WeakPage;
use crate::syntax::MAX_PRECISION;
use crate::{AuxRing, DataRing, Error, ErrorKind, Limits, Page, Reading, SnapshotRing, Sysfs};
use crate::{Target, compat, explain, ring_size, sys};

/// The most that a read gives for one counter, and for a group.
const READ_SIZE: usize = 5 * size_of::<u64>();
const GROUP_READ_SIZE: usize = 16 << 10;

/// An open perf event. It lives until it and its rings are dropped, and no exec inherits it.
#[derive(Debug)]
pub struct Event {
    fd: OwnedFd,
    attr: Attr,
    target: Target,
    /// The page of the ring that the event writes to. A ring must not get a second reader.
    page: Mutex<WeakPage>,
}

impl Event {
    /// Opens an event, which leads a group of its own.
    ///
    /// An older kernel is asked again without the extras that it lacks, such as build ids in
    /// mappings, and a stricter one without the kernel's frames in a user-only event's call chains.
    /// What is counted or traced never changes. [`attr`](Self::attr) shows what is left.
    pub fn open(attr: &Attr, target: Target) -> Result<Self, Error> {
        Self::open_with(attr, target, None)
    }

    /// Opens an event in this one's group, on the same target.
    pub fn open_member(&self, attr: &Attr) -> Result<Self, Error> {
        Self::open_with(attr, self.target, Some(self.as_fd()))
    }

    fn open_with(attr: &Attr, target: Target, leader: Option<BorrowedFd>) -> Result<Self, Error> {
        let open = |attr: &Attr| sys::open(attr, target.arguments(), leader);
        let mut outcome = compat::negotiate(attr, open);
        if matches!(outcome, Err(Errno::ENOENT))
            && let Some(attr) = compat::without_core(attr, target, &Sysfs::new())
        {
            outcome = compat::negotiate(&attr, open);
        }
        match outcome {
            Ok((fd, attr)) => Ok(Self { fd, attr, target, page: Mutex::default() }),
            Err(errno) => Err(explain::open(errno, attr, target, &Limits::read(), &Sysfs::new())),
        }
    }

    /// The highest `precise_ip` with which an event opens, or 0 if none does.
    pub fn highest_precision(attr: &Attr, target: Target) -> u8 {
        let mut attr = attr.clone();
        attr.flags |= AttrFlags::DISABLED;
        let opens = |&precision: &u8| {
            attr.precise_ip = precision;
            Self::open(&attr, target).is_ok()
        };
        (1..=MAX_PRECISION).rev().find(opens).unwrap_or(0)
    }

    /// The attr that the kernel took, which is the one to parse its records with.
    pub fn attr(&self) -> &Attr {
        &self.attr
    }

    /// What it watches.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The id by which records name it.
    pub fn id(&self) -> Result<EventId, Error> {
        sys::id(self.as_fd()).map(EventId).map_err(|errno| Error::os("get an event's id", errno))
    }

    /// Switches it on, with the copies that child tasks inherited.
    pub fn enable(&self) -> Result<(), Error> {
        self.request("enable an event", sys::ENABLE, 0)
    }

    /// Switches it off, with the copies that child tasks inherited. That flushes hardware trace.
    pub fn disable(&self) -> Result<(), Error> {
        self.request("disable an event", sys::DISABLE, 0)
    }

    /// Sets its count to 0. The times run on.
    pub fn reset(&self) -> Result<(), Error> {
        self.request("reset an event", sys::RESET, 0)
    }

    /// Switches on every event of its group.
    pub fn enable_group(&self) -> Result<(), Error> {
        self.request("enable a group", sys::ENABLE, sys::GROUP)
    }

    /// Switches off every event of its group.
    pub fn disable_group(&self) -> Result<(), Error> {
        self.request("disable a group", sys::DISABLE, sys::GROUP)
    }

    /// Sets every count of its group to 0.
    pub fn reset_group(&self) -> Result<(), Error> {
        self.request("reset a group", sys::RESET, sys::GROUP)
    }

    /// Restarts hardware trace that was [truncated](crate::Batch::is_truncated).
    ///
    /// Read the [`AuxRing`] first, so that there is room.
    pub fn resume(&self) -> Result<(), Error> {
        // Enabling alone leaves a CPU-wide event stopped on some kernels, such as 6.12.
        self.disable()?;
        self.enable()
    }

    /// Switches it on for this many more samples. The event must not be inherited.
    pub fn refresh(&self, samples: u32) -> Result<(), Error> {
        self.request("refresh an event", sys::REFRESH, samples)
    }

    /// Changes its period or, if it was opened with a frequency, that.
    pub fn set_period(&self, period: u64) -> Result<(), Error> {
        sys::set_period(self.as_fd(), period)
            .map_err(|errno| Error::os(format_args!("set an event's period to {period}"), errno))
    }

    /// Sets a tracepoint's filter, or the address filters of hardware trace.
    pub fn set_filter(&self, filter: &str) -> Result<(), Error> {
        let action = format!("set the filter `{}`", filter.escape_debug());
        let filter = CString::new(filter).map_err(|error| Error::os(&action, error))?;
        sys::set_filter(self.as_fd(), &filter).map_err(|errno| Error::os(&action, errno))
    }

    /// Sends its records to the ring of `owner`, which must be mapped already.
    ///
    /// The two must be on one CPU or, if they name none, on one thread.
    pub fn set_output(&self, owner: &Self) -> Result<(), Error> {
        let (shared, fd) = (owner.lock_page().clone(), owner.fd.as_raw_fd().cast_unsigned());
        let mut page = self.lock_page();
        self.request("share a ring between events", sys::SET_OUTPUT, fd)?;
        *page = shared;
        Ok(())
    }

    /// Stops or restarts writing to its data ring. Records are lost in between.
    pub fn pause_output(&self, paused: bool) -> Result<(), Error> {
        self.request("pause or restart a ring", sys::PAUSE_OUTPUT, paused.into())
    }

    fn request(&self, action: &str, request: sys::Request, value: u32) -> Result<(), Error> {
        sys::request(self.as_fd(), request, value).map_err(|errno| Error::os(action, errno))
    }

    /// Reads its counter or, with [`ReadFormat::GROUP`], its leader's.
    pub fn read(&self) -> Result<Reading, Error> {
        let first = if self.attr.read_format.contains(ReadFormat::GROUP) {
            self.read_group()?.first().copied()
        } else {
            Reading::each(self.read_into(&mut [0; READ_SIZE])?).next()
        };
        first.ok_or_else(|| Error::new(ErrorKind::Io, "the kernel read a group with no events"))
    }

    /// Reads its group's counters at one instant, in the order in which they were opened.
    ///
    /// Without [`ReadFormat::GROUP`], that is its own alone.
    pub fn read_group(&self) -> Result<Vec<Reading>, Error> {
        Ok(Reading::each(self.read_into(&mut [0; GROUP_READ_SIZE])?).collect())
    }

    fn read_into<'a>(&self, buffer: &'a mut [u8]) -> Result<Counts<'a>, Error> {
        let length = nix::unistd::read(self, buffer);
        let length = length.map_err(|errno| Error::os("read a counter", errno))?;
        if length == 0 {
            let message = "a pinned event found the PMU full; close other events, and enable it";
            return Err(Error::new(ErrorKind::Busy, message));
        }
        Counts::parse(&mut Reader::new(&buffer[..length], Endian::NATIVE), self.attr.read_format)
            .map_err(|error| Error::new(ErrorKind::Io, format!("cannot read a counter: {error}")))
    }

    /// The first page of its ring. If it has no ring, maps a page alone.
    ///
    /// No ring can be mapped while such a page lives, so call [`map_data`](Self::map_data) first.
    pub fn page(&self) -> Result<Page, Error> {
        let mut slot = self.lock_page();
        slot.upgrade().map_or_else(|| self.map_page(&mut slot, 0), Ok)
    }

    /// Maps the ring for its records, with `bytes` rounded up by [`ring_size`].
    pub fn map_data(&self, bytes: usize) -> Result<DataRing, Error> {
        if self.attr.flags.contains(AttrFlags::WRITE_BACKWARD) {
            return Err(Error::new(ErrorKind::Unsupported, "backward rings are not supported"));
        }
        let mut slot = self.lock_page();
        if slot.upgrade().is_some() {
            return Err(Error::new(ErrorKind::Invalid, "the event has a page or a ring already"));
        }
        self.map_page(&mut slot, ring_size(bytes)?).map(DataRing::new)
    }

    /// Maps the ring for its hardware trace, with `bytes` rounded up by [`ring_size`].
    ///
    /// The data ring must be mapped already. After a failure, a smaller size may be tried.
    pub fn map_aux(&self, bytes: usize) -> Result<AuxRing, Error> {
        let page = self.ring_page()?;
        Ok(AuxRing::new(page.map_aux(self.as_fd(), ring_size(bytes)?, true)?, page))
    }

    /// As [`map_aux`](Self::map_aux), for a ring in which new trace overwrites the oldest.
    pub fn map_snapshot(&self, bytes: usize) -> Result<SnapshotRing, Error> {
        let page = self.ring_page()?;
        Ok(SnapshotRing::new(page.map_aux(self.as_fd(), ring_size(bytes)?, false)?, page))
    }

    fn map_page(&self, slot: &mut WeakPage, data_size: usize) -> Result<Page, Error> {
        let has_own_clock = self.attr.flags.contains(AttrFlags::USE_CLOCKID);
        let page = Page::map(self.as_fd(), data_size, has_own_clock)?;
        *slot = page.downgrade();
        Ok(page)
    }

    fn ring_page(&self) -> Result<Page, Error> {
        let message = "map the data ring before the AUX ring";
        self.lock_page().upgrade().ok_or_else(|| Error::new(ErrorKind::Invalid, message))
    }

    fn lock_page(&self) -> MutexGuard<'_, WeakPage> {
        self.page.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AsFd for Event {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

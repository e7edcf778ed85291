use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use hwtrace_time::{Conversion, Time};

use crate::mapping::Mapping;
use crate::mmap_page::{Clock, MmapPage};
use crate::{Error, ErrorKind, page_size, raw_counter};

/// An event's first page, on which the kernel relates the CPU's counter to perf time.
///
/// ```no_run
/// use hwtrace_event::{AttrBuilder, Event, Target};
///
/// let event = Event::open(&AttrBuilder::dummy().user_only().build(), Target::ThisThread)?;
/// let page = event.page()?;
/// println!("{} Hz, and it is now {}", page.conversion()?.frequency(), page.now()?);
/// # Ok::<(), hwtrace_event::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Page(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// The page, and the data ring after it.
    mapping: Mapping,
    has_own_clock: bool,
    /// The kernel would let an AUX ring be mapped twice, and so have two readers.
    has_aux: Mutex<bool>,
}

/// A page that may have been unmapped.
#[derive(Clone, Debug, Default)]
pub(crate) struct WeakPage(Weak<Shared>);

impl WeakPage {
    pub(crate) fn upgrade(&self) -> Option<Page> {
        self.0.upgrade().map(Page)
    }
}

impl Page {
    /// The kernel's present parameters. Take them before the counter values that they convert.
    ///
    /// The error is [`ErrorKind::NoConversion`] or [`ErrorKind::Contended`].
    pub fn conversion(&self) -> Result<Conversion, Error> {
        let mmap_page = self.mmap_page();
        self.conversion_of(mmap_page.consistent(|| mmap_page.clock())?)
    }

    /// The time that a record written now would have. It takes no system call.
    pub fn now(&self) -> Result<Time, Error> {
        let mmap_page = self.mmap_page();
        let (clock, counter) = mmap_page.consistent(|| (mmap_page.clock(), raw_counter()))?;
        let conversion = self.conversion_of(clock)?;
        counter.map(|counter| conversion.time(counter)).ok_or_else(|| {
            Error::new(ErrorKind::Unsupported, "this architecture's counter cannot be read")
        })
    }

    fn conversion_of(&self, clock: Clock) -> Result<Conversion, Error> {
        // Arm and RISC-V kernels publish parameters all the same, for the wrong clock.
        if self.0.has_own_clock {
            let message = "the kernel offers no conversion for an event that has a clockid";
            return Err(Error::new(ErrorKind::NoConversion, message));
        }
        clock.conversion()
    }

    pub(crate) fn map(event: BorrowedFd, data: usize, has_own_clock: bool) -> Result<Self, Error> {
        Ok(Self::new(Mapping::new(event, 0, page_size() + data, true)?, has_own_clock))
    }

    pub(crate) fn new(mapping: Mapping, has_own_clock: bool) -> Self {
        Self(Arc::new(Shared { mapping, has_own_clock, has_aux: Mutex::new(false) }))
    }

    pub(crate) fn map_aux(
        &self,
        event: BorrowedFd<'_>,
        size: usize,
        writable: bool,
    ) -> Result<Mapping, Error> {
        let mut has_aux = self.0.has_aux.lock().unwrap_or_else(PoisonError::into_inner);
        if *has_aux {
            return Err(Error::new(ErrorKind::Invalid, "a data ring takes only one AUX ring"));
        }
        let offset = self.mapping().size();
        self.mmap_page().aux_offset.store(offset as u64, Relaxed);
        self.mmap_page().aux_size.store(size as u64, Relaxed);
        let mapping = Mapping::new(event, offset, size, writable)?;
        *has_aux = true;
        Ok(mapping)
    }

    pub(crate) fn downgrade(&self) -> WeakPage {
        WeakPage(Arc::downgrade(&self.0))
    }

    pub(crate) fn mapping(&self) -> &Mapping {
        &self.0.mapping
    }

    pub(crate) fn mmap_page(&self) -> &MmapPage {
        self.mapping().mmap_page()
    }
}

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::mapping::{Mapping, distance};
use crate::{Error, ErrorKind, Page};

/// The ring to which a PMU streams hardware trace. When it is full, the event stops.
///
/// ```no_run
/// use std::io::Write;
/// use std::os::fd::AsFd;
/// use hwtrace_event::{Event, Spec, Sysfs, Target, poll};
///
/// let specs = Spec::parse_list("arm_spe_0/period=4096/u", &Sysfs::new())?;
/// let event = Event::open(specs[0].attr(), Target::Thread("1234".parse()?))?;
/// let (mut data, mut aux) = (event.map_data(64 << 10)?, event.map_aux(256 << 10)?);
/// loop {
///     let has_ended = poll([event.as_fd()], None)?[0].is_hung_up();
///     let is_truncated = data.read()?.is_truncated();
///     for bytes in aux.read()?.slices() {
///         std::io::stdout().write_all(bytes)?;
///     }
///     if has_ended {
///         break;
///     } else if is_truncated {
///         event.resume()?;
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct AuxRing {
    // This comes first, since the kernel wants it unmapped before the page.
    mapping: Mapping,
    page: Page,
    tail: u64,
}

/// The trace that was in an [`AuxRing`]. Dropping this gives its room back to the kernel.
#[derive(Debug)]
pub struct AuxBytes<'a> {
    slices: [&'a [u8]; 2],
    tail: &'a mut u64,
    shared_tail: &'a AtomicU64,
}

impl AuxRing {
    pub(crate) fn new(mapping: Mapping, page: Page) -> Self {
        let tail = page.mmap_page().aux_tail.load(Acquire);
        Self { mapping, page, tail }
    }

    /// The ring's size in bytes.
    pub fn size(&self) -> usize {
        self.mapping.size()
    }

    /// How many bytes the PMU has published in all, whether they have been read or not.
    pub fn head(&self) -> u64 {
        self.page.mmap_page().aux_head.load(Acquire)
    }

    /// The trace that has not been read, with any padding. It never waits.
    ///
    /// Trace shows when the PMU reaches the watermark, or the event leaves the CPU or is disabled.
    pub fn read(&mut self) -> Result<AuxBytes<'_>, Error> {
        let mmap_page = self.page.mmap_page();
        let length = distance(self.tail, mmap_page.aux_head.load(Acquire));
        if length > self.size() {
            let message = format!("the AUX ring of {} bytes claims to hold {length}", self.size());
            return Err(Error::new(ErrorKind::Corrupt, message));
        }
        // SAFETY: the mapping is writable, so the kernel leaves the bytes from tail to head alone
        // until the tail moves. Only dropping the result moves it, and that ends what it lent.
        let slices = unsafe { self.mapping.span(0, self.tail, length) };
        Ok(AuxBytes { slices, tail: &mut self.tail, shared_tail: &mmap_page.aux_tail })
    }
}

impl AuxBytes<'_> {
    /// The position of the first byte in the stream, as AUX records count it.
    pub fn offset(&self) -> u64 {
        *self.tail
    }

    /// The bytes before the ring's end, and those after it.
    pub fn slices(&self) -> [&[u8]; 2] {
        self.slices
    }

    /// How many there are. A ring that overflowed holds one less than its size.
    pub fn len(&self) -> usize {
        self.slices[0].len() + self.slices[1].len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl Drop for AuxBytes<'_> {
    fn drop(&mut self) {
        *self.tail = self.tail.wrapping_add(self.len() as u64);
        self.shared_tail.store(*self.tail, Release);
    }
}

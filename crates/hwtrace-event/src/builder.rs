use hwtrace_abi::{Attr, AttrFlags, PmuType, ReadFormat, SampleType};

/// Builds an [`Attr`], keeping each field in step with the flag that gives it its meaning.
///
/// ```
/// use hwtrace_event::AttrBuilder;
/// use hwtrace_event::abi::{AttrFlags, SampleType};
///
/// let attr = AttrBuilder::cycles().user_only().frequency(99).sample(SampleType::IP).build();
/// assert!(attr.flags.contains(AttrFlags::FREQ | AttrFlags::EXCLUDE_KERNEL));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct AttrBuilder(Attr);

impl From<Attr> for AttrBuilder {
    fn from(attr: Attr) -> Self {
        Self(attr)
    }
}

impl AttrBuilder {
    /// One of a PMU's events.
    pub fn new(pmu: PmuType, config: u64) -> Self {
        Self(Attr::new(pmu, config))
    }

    /// CPU cycles.
    pub fn cycles() -> Self {
        Self::new(PmuType::HARDWARE, 0)
    }

    /// Retired instructions.
    pub fn instructions() -> Self {
        Self::new(PmuType::HARDWARE, 1)
    }

    /// Nanoseconds on a CPU, from a timer. It needs no hardware PMU.
    pub fn cpu_clock() -> Self {
        Self::new(PmuType::SOFTWARE, 0)
    }

    /// Page faults.
    pub fn page_faults() -> Self {
        Self::new(PmuType::SOFTWARE, 2)
    }

    /// An event that counts nothing, for the sake of its side-band records or its page.
    pub fn dummy() -> Self {
        Self::new(PmuType::SOFTWARE, 9)
    }

    /// Adds flags.
    pub fn flags(mut self, flags: AttrFlags) -> Self {
        self.0.flags |= flags;
        self
    }

    /// Starts switched off.
    pub fn disabled(self) -> Self {
        self.flags(AttrFlags::DISABLED)
    }

    /// Leaves out the kernel and the hypervisor, as an ordinary user usually must.
    pub fn user_only(self) -> Self {
        self.flags(AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV)
    }

    /// Samples once in this many events.
    pub fn period(mut self, events: u64) -> Self {
        self.0.sample_period = events;
        self.0.flags -= AttrFlags::FREQ;
        self
    }

    /// Samples about this many times a second.
    pub fn frequency(self, hertz: u64) -> Self {
        self.period(hertz).flags(AttrFlags::FREQ)
    }

    /// Adds fields to each sample, and those that say when and where to every other record.
    pub fn sample(mut self, fields: SampleType) -> Self {
        self.0.sample_type |= fields;
        self.flags(AttrFlags::SAMPLE_ID_ALL)
    }

    /// Adds to what comes with the counter's value.
    pub fn read(mut self, format: ReadFormat) -> Self {
        self.0.read_format |= format;
        self
    }

    /// Reads the two times that [`Reading::scaled`](crate::Reading::scaled) needs.
    pub fn read_times(self) -> Self {
        self.read(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING)
    }

    /// Wakes [`poll`](crate::poll) after this many bytes of records, not at half the ring.
    pub fn watermark(mut self, bytes: u32) -> Self {
        self.0.wakeup = bytes;
        self.flags(AttrFlags::WATERMARK)
    }

    /// Wakes [`poll`](crate::poll) after this many bytes of trace, not at half the ring.
    pub fn aux_watermark(mut self, bytes: u32) -> Self {
        self.0.aux_watermark = bytes;
        self
    }

    /// The attr. If it leaves out the kernel, so do its call chains.
    pub fn build(mut self) -> Attr {
        exclude_kernel_chains(&mut self.0);
        self.0
    }
}

/// Newer kernels take call chains for watching the kernel, unless they too exclude it.
///
/// Returns whether the attr has changed.
pub(crate) fn exclude_kernel_chains(attr: &mut Attr) -> bool {
    let before = attr.flags;
    if before.contains(AttrFlags::EXCLUDE_KERNEL)
        && attr.sample_type.contains(SampleType::CALLCHAIN)
    {
        attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_KERNEL;
    }
    attr.flags != before
}

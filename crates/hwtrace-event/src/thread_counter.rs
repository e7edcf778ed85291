use std::marker::PhantomData;
use std::sync::atomic::Ordering::Relaxed;

use hwtrace_abi::{Attr, AttrFlags, PmuType};
use hwtrace_time::Counter;

use crate::mmap_page::{Capabilities, MmapPage};
use crate::{AttrBuilder, Error, Event, Page, Reading, Sysfs, Target, arch, raw_counter};

/// A counter on the calling thread, which reads the PMU's register where the kernel allows that.
///
/// x86 kernels do by default. Those of arm64 and RISC-V need `kernel.perf_user_access=1`.
///
/// ```no_run
/// use hwtrace_event::{AttrBuilder, ThreadCounter};
///
/// let cycles = ThreadCounter::open(&AttrBuilder::cycles().user_only().build())?;
/// let before = cycles.read()?.value();
/// // ... some work ...
/// println!("{} cycles", cycles.read()?.value() - before);
/// # Ok::<(), hwtrace_event::Error>(())
/// ```
#[derive(Debug)]
pub struct ThreadCounter {
    event: Event,
    page: Page,
    /// On any other thread the register holds something else, or traps.
    stays_on_its_thread: PhantomData<*const ()>,
}

impl ThreadCounter {
    /// Opens the event on the calling thread, and on none that it starts.
    pub fn open(attr: &Attr) -> Result<Self, Error> {
        let mut attr = AttrBuilder::from(attr.clone()).read_times().build();
        attr.flags -= AttrFlags::INHERIT | AttrFlags::INHERIT_THREAD;
        ask_for_user_access(&mut attr)?;
        let event = Event::open(&attr, Target::ThisThread)?;
        Ok(Self { page: event.page()?, event, stays_on_its_thread: PhantomData })
    }

    /// The event, to switch on and off.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Reads the counter: [directly](Self::read_directly) if possible, else by a system call.
    pub fn read(&self) -> Result<Reading, Error> {
        self.read_directly().map_or_else(|| self.event.read(), Ok)
    }

    /// Reads the counter with no system call, if it is on the PMU now and the kernel allows that.
    ///
    /// The reading has its times only if the kernel offers a conversion.
    pub fn read_directly(&self) -> Option<Reading> {
        let mmap_page = self.page.mmap_page();
        mmap_page.consistent(|| read_page(mmap_page, arch::pmu_counter, raw_counter)).ok()?
    }
}

/// arm64 grants access only to events that ask with a term.
fn ask_for_user_access(attr: &mut Attr) -> Result<(), Error> {
    let mut cores = Sysfs::new().pmus_where(|name| name.starts_with("armv"));
    cores.retain(|pmu| pmu.term("rdpmc").is_some());
    let is_generic = matches!(attr.pmu, PmuType::HARDWARE | PmuType::HW_CACHE | PmuType::RAW);
    match cores.as_slice() {
        // With two kinds of core, a read could trap after a move to the other.
        [core] if is_generic || attr.pmu == core.kind() => core.set(attr, "rdpmc", 1),
        _ => Ok(()),
    }
}

fn read_page(
    mmap_page: &MmapPage,
    pmu_counter: impl Fn(u32) -> Option<u64>,
    raw_counter: impl Fn() -> Option<Counter>,
) -> Option<Reading> {
    let number = mmap_page.index.load(Relaxed).checked_sub(1)?;
    let width = u32::from(mmap_page.pmc_width.load(Relaxed));
    if !mmap_page.capabilities().contains(Capabilities::USER_RDPMC) || !(1..=64).contains(&width) {
        return None;
    }
    let signed = (pmu_counter(number)? << (64 - width)).cast_signed() >> (64 - width);
    let value = mmap_page.offset.load(Relaxed).wrapping_add_signed(signed);

    let (enabled, running) =
        (mmap_page.time_enabled.load(Relaxed), mmap_page.time_running.load(Relaxed));
    let times = raw_counter()
        .and_then(|now| mmap_page.clock().since_update(now))
        .map(|since| (enabled.wrapping_add(since), running.wrapping_add(since)));
    // A count that missed some time is of no use without the times, which a system call gives.
    (times.is_some() || enabled == running).then(|| Reading::new(value, times))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mapping::Mapping;

    fn page(capabilities: Capabilities) -> Mapping {
        let mapping = Mapping::fake(4096);
        let mmap_page = mapping.mmap_page();
        mmap_page
            .capabilities
            .store((capabilities | Capabilities::BIT0_IS_DEPRECATED).bits(), Relaxed);
        mmap_page.index.store(3, Relaxed);
        mmap_page.pmc_width.store(48, Relaxed);
        mmap_page.offset.store(1000, Relaxed);
        mmap_page.time_mult.store(2, Relaxed);
        mmap_page.time_offset.store(-150i64 as u64, Relaxed);
        mapping
    }

    fn read(page: &Mapping, register: u64) -> Option<Reading> {
        read_page(
            page.mmap_page(),
            |number| (number == 2).then_some(register),
            || Some(Counter(100)),
        )
    }

    #[test]
    fn the_register_is_sign_extended() {
        let page = page(Capabilities::USER_RDPMC);
        assert_eq!(read(&page, 5), Some(Reading::new(1005, None)));
        assert_eq!(read(&page, (1 << 48) - 5), Some(Reading::new(995, None)));
        page.mmap_page().pmc_width.store(64, Relaxed);
        assert_eq!(read(&page, u64::MAX), Some(Reading::new(999, None)));
    }

    #[test]
    fn the_times_are_brought_up_to_date() {
        let page = page(Capabilities::USER_RDPMC | Capabilities::USER_TIME);
        page.mmap_page().time_enabled.store(150, Relaxed);
        page.mmap_page().time_running.store(50, Relaxed);
        assert_eq!(read(&page, 0), Some(Reading::new(1000, Some((200, 100)))));
    }

    #[test]
    fn a_shared_pmu_needs_the_times() {
        let page = page(Capabilities::USER_RDPMC);
        page.mmap_page().time_enabled.store(150, Relaxed);
        assert_eq!(read(&page, 0), None);
    }

    #[test]
    fn the_register_is_left_alone_unless_offered() {
        let (forbidden, off_the_pmu) =
            (page(Capabilities::USER_TIME), page(Capabilities::USER_RDPMC));
        off_the_pmu.mmap_page().index.store(0, Relaxed);
        for page in [forbidden, off_the_pmu] {
            assert_eq!(read_page(page.mmap_page(), |_| panic!("this would trap"), || None), None);
        }
    }
}

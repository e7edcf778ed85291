use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, fence};
use std::thread;
use std::time::{Duration, Instant};

use hwtrace_time::{Conversion, Counter};

use super::fake_page;
use crate::mapping::Mapping;
use crate::mmap_page::{Capabilities, MmapPage};
use crate::{ErrorKind, Page, page_size, raw_counter};

const FULL: Capabilities = Capabilities::BIT0_IS_DEPRECATED.union(Capabilities::USER_TIME_ZERO);

/// Updates the page as the kernel does. Every parameter follows from `n`, so a mixture shows.
fn publish(mmap_page: &MmapPage, n: u32) {
    mmap_page.lock.fetch_add(1, Relaxed);
    fence(Release);
    mmap_page.capabilities.store(Capabilities::BIT0_IS_DEPRECATED.bits(), Relaxed);
    mmap_page.time_mult.store(n, Relaxed);
    mmap_page.time_zero.store(n.into(), Relaxed);
    mmap_page.time_cycles.store(n.into(), Relaxed);
    mmap_page.time_mask.store(u64::MAX >> 8, Relaxed);
    mmap_page.capabilities.store((FULL | Capabilities::USER_TIME_SHORT).bits(), Relaxed);
    mmap_page.lock.fetch_add(1, Release);
}

fn published(n: u32) -> Conversion {
    let conversion = Conversion::new(0, n.into(), n.into()).unwrap();
    conversion.with_short_counter(Counter(n.into()), u64::MAX >> 8).unwrap()
}

fn page_with(capabilities: Capabilities) -> Page {
    let page = fake_page(0);
    publish(page.mmap_page(), 7);
    page.mmap_page().capabilities.store(capabilities.bits(), Relaxed);
    page
}

#[test]
fn a_read_that_a_writer_interrupts_is_repeated() {
    let page = page_with(FULL);
    let (mmap_page, mut is_first) = (page.mmap_page(), true);
    let read = mmap_page.consistent(|| {
        let mult = mmap_page.time_mult.load(Relaxed);
        if std::mem::take(&mut is_first) {
            thread::scope(|scope| drop(scope.spawn(|| publish(mmap_page, 8))));
        }
        (mult, mmap_page.time_zero.load(Relaxed))
    });
    assert_eq!(read, Ok((8, 8)));
}

#[test]
fn a_busy_writer_never_shows_half_an_update() {
    let (page, is_done) = (fake_page(0), AtomicBool::new(false));
    publish(page.mmap_page(), 1);
    let (mut changes, mut last, mut wrong) = (0, published(1), None);
    thread::scope(|scope| {
        scope.spawn(|| {
            for n in (1..u32::MAX).take_while(|_| !is_done.load(Relaxed)) {
                publish(page.mmap_page(), n);
                (0..n % 64).for_each(|_| std::hint::spin_loop());
            }
        });
        // With one CPU the writer runs only between our time slices.
        let start = Instant::now();
        let (least, most) = (Duration::from_millis(300), Duration::from_secs(20));
        while wrong.is_none() && start.elapsed() < if changes < 5 { most } else { least } {
            match page.conversion() {
                Ok(read) if read == published(read.mult()) => {
                    changes += u32::from(std::mem::replace(&mut last, read) != read);
                }
                Err(error) if error.kind() == ErrorKind::Contended => {}
                read => wrong = Some(read),
            }
        }
        is_done.store(true, Relaxed);
    });
    assert_eq!(wrong, None);
    assert!(changes >= 5, "the writer hardly ran");
}

#[test]
fn an_update_that_never_ends_is_contention() {
    let page = page_with(FULL);
    page.mmap_page().lock.fetch_add(1, Relaxed);
    assert_eq!(page.conversion().unwrap_err().kind(), ErrorKind::Contended);
    assert_eq!(page.now().unwrap_err().kind(), ErrorKind::Contended);
}

#[test]
fn the_mask_counts_only_where_the_kernel_says_so() {
    assert_eq!(page_with(FULL).conversion(), Ok(Conversion::new(0, 7, 7).unwrap()));
    assert_eq!(page_with(FULL | Capabilities::USER_TIME_SHORT).conversion(), Ok(published(7)));
}

#[test]
fn some_pages_offer_no_conversion() {
    let (no_mult, other_clock) = (page_with(FULL), Page::new(Mapping::fake(page_size()), true));
    no_mult.mmap_page().time_mult.store(0, Relaxed);
    publish(other_clock.mmap_page(), 7);
    let no_zero = page_with(Capabilities::BIT0_IS_DEPRECATED | Capabilities::USER_TIME);
    for page in [no_zero, page_with(Capabilities::USER_TIME_ZERO), no_mult, other_clock] {
        assert_eq!(page.conversion().unwrap_err().kind(), ErrorKind::NoConversion);
        assert_eq!(page.now().unwrap_err().kind(), ErrorKind::NoConversion);
    }
}

#[test]
fn now_is_the_counter_converted() {
    let page = page_with(FULL);
    let time = || raw_counter().map(|counter| page.conversion().unwrap().time(counter));
    match (time(), page.now(), time()) {
        (Some(before), Ok(now), Some(after)) => assert!(before <= now && now <= after),
        (before, now, _) => {
            assert_eq!((before, now.unwrap_err().kind()), (None, ErrorKind::Unsupported));
        }
    }
}

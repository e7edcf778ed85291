//! The layout of an event's first page, and the sequence lock that guards it.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU16, AtomicU32, AtomicU64, fence};
use std::{hint, thread};

use bitflags::bitflags;
use hwtrace_time::{Conversion, Counter, InvalidConversion};

use crate::{Error, ErrorKind};

const MAX_TRIES: u32 = 10_000;
/// After this many tries the writer is probably not running, as when its virtual CPU is not.
const SPINS: u32 = 100;

/// `perf_event_mmap_page` of `include/uapi/linux/perf_event.h`.
///
/// Every byte lies in an atomic, since the kernel writes at any time.
#[repr(C)]
pub(crate) struct MmapPage {
    _versions: [AtomicU32; 2],
    pub(crate) lock: AtomicU32,
    pub(crate) index: AtomicU32,
    pub(crate) offset: AtomicU64,
    pub(crate) time_enabled: AtomicU64,
    pub(crate) time_running: AtomicU64,
    pub(crate) capabilities: AtomicU64,
    pub(crate) pmc_width: AtomicU16,
    pub(crate) time_shift: AtomicU16,
    pub(crate) time_mult: AtomicU32,
    pub(crate) time_offset: AtomicU64,
    pub(crate) time_zero: AtomicU64,
    _size: [AtomicU32; 2],
    pub(crate) time_cycles: AtomicU64,
    pub(crate) time_mask: AtomicU64,
    _reserved: [AtomicU64; 116],
    pub(crate) data_head: AtomicU64,
    pub(crate) data_tail: AtomicU64,
    _data_place: [AtomicU64; 2],
    pub(crate) aux_head: AtomicU64,
    pub(crate) aux_tail: AtomicU64,
    pub(crate) aux_offset: AtomicU64,
    pub(crate) aux_size: AtomicU64,
}

/// C numbers its bitfields from the top on a big-endian machine.
const fn bitfield(number: u32) -> u64 {
    1 << if cfg!(target_endian = "big") { 63 - number } else { number }
}

bitflags! {
    /// The `cap_*` bits.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Capabilities: u64 {
        /// Without this, the other bits have an older and ambiguous meaning.
        const BIT0_IS_DEPRECATED = bitfield(1);
        const USER_RDPMC = bitfield(2);
        const USER_TIME = bitfield(3);
        const USER_TIME_ZERO = bitfield(4);
        const USER_TIME_SHORT = bitfield(5);
    }
}

/// A copy of the fields that describe the clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    capabilities: Capabilities,
    shift: u16,
    mult: u32,
    offset: u64,
    zero: u64,
    cycles: u64,
    mask: u64,
}

impl MmapPage {
    /// Runs `read` until the kernel has changed nothing meanwhile.
    pub(crate) fn consistent<T>(&self, mut read: impl FnMut() -> T) -> Result<T, Error> {
        for tries in 0..MAX_TRIES {
            let before = self.lock.load(Acquire);
            if before & 1 == 0 {
                let value = read();
                fence(Acquire);
                if self.lock.load(Relaxed) == before {
                    return Ok(value);
                }
            }
            if tries < SPINS { hint::spin_loop() } else { thread::yield_now() }
        }
        let message = format!("the kernel was changing the event's page in all {MAX_TRIES} reads");
        Err(Error::new(ErrorKind::Contended, message))
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        let bits = Capabilities::from_bits_truncate(self.capabilities.load(Relaxed));
        if bits.contains(Capabilities::BIT0_IS_DEPRECATED) { bits } else { Capabilities::empty() }
    }

    /// The copy is sound only from inside [`consistent`](Self::consistent).
    pub(crate) fn clock(&self) -> Clock {
        Clock {
            capabilities: self.capabilities(),
            shift: self.time_shift.load(Relaxed),
            mult: self.time_mult.load(Relaxed),
            offset: self.time_offset.load(Relaxed),
            zero: self.time_zero.load(Relaxed),
            cycles: self.time_cycles.load(Relaxed),
            mask: self.time_mask.load(Relaxed),
        }
    }
}

impl Clock {
    /// From the counter to perf time.
    pub(crate) fn conversion(&self) -> Result<Conversion, Error> {
        let none = |why: &dyn std::fmt::Display| {
            let message = format!("this kernel offers no conversion from counter to time: {why}");
            Error::new(ErrorKind::NoConversion, message)
        };
        if !self.capabilities.contains(Capabilities::USER_TIME_ZERO) {
            return Err(none(&WHY_NO_CONVERSION));
        }
        self.counting_from(self.zero).map_err(|invalid| none(&invalid))
    }

    /// The nanoseconds from the page's last update to this reading.
    pub(crate) fn since_update(&self, counter: Counter) -> Option<u64> {
        let conversion = self.counting_from(self.offset).ok()?;
        self.capabilities.contains(Capabilities::USER_TIME).then(|| conversion.time(counter).0)
    }

    fn counting_from(&self, zero: u64) -> Result<Conversion, InvalidConversion> {
        let conversion = Conversion::new(self.shift.into(), self.mult.into(), zero)?;
        if self.capabilities.contains(Capabilities::USER_TIME_SHORT) {
            conversion.with_short_counter(Counter(self.cycles), self.mask)
        } else {
            Ok(conversion)
        }
    }
}

const WHY_NO_CONVERSION: &str = if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
    "its clock is not a stable TSC, as is usual under KVM"
} else if cfg!(any(target_arch = "aarch64", target_arch = "arm", target_arch = "riscv64")) {
    "it is too old, lacks the PMU driver, or works around a faulty timer"
} else {
    "only x86, Arm and RISC-V kernels do"
};

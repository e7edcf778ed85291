//! The instructions that read the CPU's counters.

#![allow(unsafe_code)]

use hwtrace_time::Counter;

pub(crate) use imp::pmu_counter;

/// The counter that stamps hardware trace, read in order with the code around it.
///
/// That is the TSC on x86, `CNTVCT_EL0` on arm64 and `time` on RISC-V. Elsewhere it is `None`.
#[inline]
pub fn raw_counter() -> Option<Counter> {
    imp::counter().map(Counter)
}

// In each of these, `pmu_counter` takes the page's `index` less 1. It traps unless the page of an
// event on the calling thread has just offered that counter. No block says `nomem`, so that the
// compiler keeps each between the loads of the sequence lock.

#[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
mod imp {
    use std::arch::asm;

    #[inline]
    pub(super) fn counter() -> Option<u64> {
        let (low, high): (u32, u32);
        // SAFETY: this writes the two registers alone.
        unsafe {
            asm!("lfence", "rdtsc", "lfence", out("eax") low, out("edx") high, options(nostack));
        }
        Some(u64::from(high) << 32 | u64::from(low))
    }

    pub(crate) fn pmu_counter(number: u32) -> Option<u64> {
        let (low, high): (u32, u32);
        // SAFETY: this writes the two registers alone.
        unsafe {
            asm!("rdpmc", in("ecx") number, out("eax") low, out("edx") high, options(nostack))
        };
        Some(u64::from(high) << 32 | u64::from(low))
    }
}

/// Runs instructions that read a register into their one operand.
#[cfg(any(target_arch = "aarch64", target_arch = "riscv64"))]
macro_rules! read {
    ($($instruction:expr),*) => {{
        let value: u64;
        // SAFETY: each caller reads a counter, which writes the operand alone.
        unsafe { std::arch::asm!($($instruction,)* out(reg) value, options(nostack)) };
        Some(value)
    }};
}

#[cfg(target_arch = "aarch64")]
mod imp {
    #[inline]
    pub(super) fn counter() -> Option<u64> {
        read!("isb", "mrs {}, cntvct_el0", "isb")
    }

    pub(crate) fn pmu_counter(number: u32) -> Option<u64> {
        macro_rules! select {
            ($($n:literal)*) => {
                match number {
                    $($n => read!(concat!("mrs {}, pmevcntr", $n, "_el0")),)*
                    31 => read!("mrs {}, pmccntr_el0"),
                    // PMICNTR_EL0, which older assemblers do not know by name.
                    32 => read!("mrs {}, s3_3_c9_c4_0"),
                    _ => None,
                }
            };
        }
        select!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30)
    }
}

#[cfg(target_arch = "riscv64")]
mod imp {
    #[inline]
    pub(super) fn counter() -> Option<u64> {
        // To a fence, reading a CSR is input.
        read!("fence", "rdtime {}", "fence")
    }

    pub(crate) fn pmu_counter(number: u32) -> Option<u64> {
        macro_rules! select {
            ($($n:literal)*) => {
                match number {
                    0 => read!("rdcycle {}"),
                    2 => read!("rdinstret {}"),
                    $($n => read!(concat!("csrr {}, hpmcounter", $n)),)*
                    _ => None,
                }
            };
        }
        select!(3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31)
    }
}

#[cfg(not(any(
    target_arch = "x86",
    target_arch = "x86_64",
    target_arch = "aarch64",
    target_arch = "riscv64"
)))]
mod imp {
    pub(super) fn counter() -> Option<u64> {
        None
    }

    pub(crate) fn pmu_counter(_: u32) -> Option<u64> {
        None
    }
}

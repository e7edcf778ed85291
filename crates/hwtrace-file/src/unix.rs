//! The map and the two signal handlers: all that is unsafe about reading and exporting.

#![allow(unsafe_code, reason = "maps and signal handlers cannot be had without it")]

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::fs::{File, Metadata};
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::{io, process, ptr};

use memmap2::{Mmap, MmapOptions, UncheckedAdvice};
use nix::errno::Errno;
use nix::libc::{self, sighandler_t, siginfo_t};
use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};

pub(crate) fn device_and_inode(metadata: &Metadata) -> Option<(u64, u64)> {
    Some((metadata.dev(), metadata.ino()))
}

#[cfg(target_os = "linux")]
pub(crate) fn generation(file: &File) -> Option<u32> {
    use std::os::fd::AsRawFd;

    // The request's number says `long`, but file systems write an `int`.
    let mut value = [0u32; 2];
    // SAFETY: the descriptor is open, and `value` has room for either.
    let status = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, &raw mut value) };
    (status == 0).then_some(value[0])
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn generation(_: &File) -> Option<u32> {
    None
}

/// Every live map, by its address.
///
/// The handler may take this lock: it does so only for a fault in reading a mapped file, and no
/// thread reads one while it holds this lock or the allocator's.
static REGIONS: Mutex<BTreeMap<usize, Region>> = Mutex::new(BTreeMap::new());
static PREVIOUS_SIGBUS: OnceLock<nix::Result<SigAction>> = OnceLock::new();

struct Region {
    length: usize,
    has_faulted: bool,
}

fn regions() -> MutexGuard<'static, BTreeMap<usize, Region>> {
    REGIONS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn live_maps() -> usize {
    regions().len()
}

/// A map that turns to zeros where a plain one would raise SIGBUS.
pub(crate) struct Mapping(Mmap);

impl Mapping {
    pub(crate) fn new(file: &File, length: usize) -> io::Result<Self> {
        let handler = SigHandler::SigAction(on_sigbus);
        let action = SigAction::new(handler, SaFlags::SA_ONSTACK, SigSet::empty());
        // SAFETY: the handler allocates nothing, and takes only the lock on `REGIONS`.
        (*PREVIOUS_SIGBUS.get_or_init(|| unsafe { signal::sigaction(Signal::SIGBUS, &action) }))?;
        // SAFETY: Rust takes the bytes behind a reference for constant, and no reader of a mapped
        // file can promise that. What we can promise is that the range stays readable until it is
        // dropped, that any bytes are valid `u8`s, and that `Map::check` reports a change, after
        // which all that was read must be thrown away.
        let map = unsafe { MmapOptions::new().len(length).map(file) }?;
        regions().insert(map.as_ptr().addr(), Region { length, has_faulted: false });
        Ok(Self(map))
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn evict(&self, offset: usize, length: usize) {
        // SAFETY: the range is within the map, and no page of that was ever written to. So each is
        // read again as it was, or as the file has since become, which `new` allows for.
        _ = unsafe { self.0.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, length) };
    }

    pub(crate) fn has_faulted(&self) -> bool {
        regions().get(&self.0.as_ptr().addr()).is_some_and(|region| region.has_faulted)
    }
}

impl Drop for Mapping {
    // This runs before the field is unmapped, so a region never names another's memory.
    fn drop(&mut self) {
        regions().remove(&self.0.as_ptr().addr());
    }
}

extern "C" fn on_sigbus(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: with SA_SIGINFO the kernel passes a valid `info`, which has an address for a fault.
    let address = unsafe {
        matches!((*info).si_code, libc::BUS_ADRERR | libc::BUS_OBJERR).then(|| (*info).si_addr())
    };
    let errno = Errno::last_raw();
    let is_mended = address.is_some_and(|address| fill_with_zeros(address.addr()));
    Errno::set_raw(errno);
    if is_mended {
        return;
    }
    match PREVIOUS_SIGBUS.get().and_then(|action| action.ok()).map(|action| action.handler()) {
        Some(SigHandler::SigAction(handler)) => handler(number, info, context),
        Some(SigHandler::Handler(handler)) => handler(number),
        // A fault cannot be ignored: it would only come again.
        Some(SigHandler::SigIgn) if address.is_none() => {}
        _ => raise_with_default_action(Signal::SIGBUS),
    }
}

/// Replaces the whole map that holds an address, so that the read succeeds when it is retried.
fn fill_with_zeros(address: usize) -> bool {
    let mut regions = regions();
    let holds_address = |(start, region): &(&usize, &mut Region)| {
        (**start..**start + region.length).contains(&address)
    };
    let Some((&start, region)) = regions.iter_mut().find(holds_address) else { return false };
    region.has_faulted = true;
    let start = ptr::without_provenance_mut(start);
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
    // SAFETY: the range is exactly one of our read-only maps, which the lock keeps from being
    // unmapped. `mmap` is a bare system call, and replaces the pages in one step.
    unsafe { libc::mmap(start, region.length, libc::PROT_READ, flags, -1, 0) == start }
}

/// Those by which a user, a terminal or a limit on files' sizes ends a process.
const FATAL: [Signal; 5] =
    [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGXFSZ];

/// The last of them that came, or 0.
static DEFERRED: AtomicI32 = AtomicI32::new(0);
/// Its address tells our handler from a program's own.
static DEFER: extern "C" fn(c_int) = defer;

extern "C" fn defer(number: c_int) {
    DEFERRED.store(number, Ordering::SeqCst);
}

pub(crate) fn defer_fatal_signals() {
    let action = SigAction::new(SigHandler::Handler(DEFER), SaFlags::SA_RESTART, SigSet::empty());
    for signal in FATAL.into_iter().filter(|&signal| handler_of(signal) == libc::SIG_DFL) {
        // SAFETY: the handler only stores to an atomic.
        _ = unsafe { signal::sigaction(signal, &action) };
    }
}

pub(crate) fn restore_fatal_signals() {
    let is_deferred = |signal: &Signal| handler_of(*signal) == DEFER as sighandler_t;
    FATAL.into_iter().filter(is_deferred).for_each(set_default_action);
}

/// If a signal was deferred, tidies up and then lets it end the process.
pub(crate) fn die_of_deferred_signal(tidy: impl FnOnce()) {
    let Ok(signal) = Signal::try_from(DEFERRED.swap(0, Ordering::SeqCst)) else { return };
    // The program may since have installed a handler of its own, which passed the signal on.
    if [DEFER as sighandler_t, libc::SIG_DFL].contains(&handler_of(signal)) {
        tidy();
        raise_with_default_action(signal);
        // A container's first process survives that, as does a thread that blocks the signal.
        process::exit(128 + signal as i32);
    }
}

fn handler_of(signal: Signal) -> sighandler_t {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action this only fills `action`, for which zeros are valid too.
    unsafe {
        libc::sigaction(signal as c_int, ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction
    }
}

fn set_default_action(signal: Signal) {
    // SAFETY: the default action runs none of our code.
    _ = unsafe { signal::signal(signal, SigHandler::SigDfl) };
}

fn raise_with_default_action(signal: Signal) {
    set_default_action(signal);
    _ = signal::raise(signal);
}

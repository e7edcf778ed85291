//! The system calls that nix does not wrap.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_long, c_ulong};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use hwtrace_abi::{Attr, Encoder, Endian, Tid};
use nix::errno::Errno;
use nix::sys::ioctl::ioctl_num_type as Number;
use nix::{libc, request_code_none, request_code_read, request_code_write};

const FD_CLOEXEC: c_ulong = 1 << 3;
/// The argument that applies a request to the whole group.
pub(crate) const GROUP: u32 = 1;

/// A request whose argument is a plain number, which the kernel never takes for an address.
#[derive(Clone, Copy)]
pub(crate) struct Request(Number);

pub(crate) const ENABLE: Request = Request(request_code_none!(b'$', 0));
pub(crate) const DISABLE: Request = Request(request_code_none!(b'$', 1));
pub(crate) const REFRESH: Request = Request(request_code_none!(b'$', 2));
pub(crate) const RESET: Request = Request(request_code_none!(b'$', 3));
pub(crate) const SET_OUTPUT: Request = Request(request_code_none!(b'$', 5));
pub(crate) const PAUSE_OUTPUT: Request = Request(request_code_write!(b'$', 9, size_of::<u32>()));

const PERIOD: Number = request_code_write!(b'$', 4, size_of::<u64>());
// These two are declared with the size of a pointer, and so differ on 32-bit machines.
const SET_FILTER: Number = request_code_write!(b'$', 6, size_of::<usize>());
const ID: Number = request_code_read!(b'$', 7, size_of::<usize>());

/// The id of the calling thread.
pub fn current_thread() -> Tid {
    Tid(nix::unistd::gettid().as_raw().cast_unsigned())
}

/// Opens an event with the oldest version of the attr that holds all its fields.
pub(crate) fn open(
    attr: &Attr,
    (thread, cpu): (c_int, c_int),
    leader: Option<BorrowedFd<'_>>,
) -> nix::Result<OwnedFd> {
    let mut bytes = Vec::new();
    attr.encode(Attr::MIN_SIZE, &mut Encoder::new(&mut bytes, Endian::NATIVE));
    let leader = leader.map_or(-1, |fd| fd.as_raw_fd());
    let [thread, cpu, leader] = [thread, cpu, leader].map(c_long::from);
    let attr = bytes.as_mut_ptr();
    // SAFETY: `bytes` is as long as its size field says, and the kernel writes to that field alone.
    // Where a PMU takes a config word for an address, it only reads, and checks the address.
    let fd =
        unsafe { libc::syscall(libc::SYS_perf_event_open, attr, thread, cpu, leader, FD_CLOEXEC) };
    let fd = Errno::result(fd)? as c_int;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

pub(crate) fn request(event: BorrowedFd<'_>, request: Request, value: u32) -> nix::Result<()> {
    // SAFETY: a `Request` touches none of our memory.
    let result = unsafe { libc::ioctl(event.as_raw_fd(), request.0, c_ulong::from(value)) };
    Errno::result(result).map(drop)
}

pub(crate) fn set_period(event: BorrowedFd<'_>, period: u64) -> nix::Result<()> {
    // SAFETY: the kernel reads one u64, which outlives the call.
    Errno::result(unsafe { libc::ioctl(event.as_raw_fd(), PERIOD, &raw const period) }).map(drop)
}

pub(crate) fn set_filter(event: BorrowedFd<'_>, filter: &CStr) -> nix::Result<()> {
    // SAFETY: the kernel reads a string up to its NUL, and the string outlives the call.
    Errno::result(unsafe { libc::ioctl(event.as_raw_fd(), SET_FILTER, filter.as_ptr()) }).map(drop)
}

pub(crate) fn id(event: BorrowedFd<'_>) -> nix::Result<u64> {
    let mut id = 0u64;
    // SAFETY: the kernel writes one u64, which outlives the call.
    Errno::result(unsafe { libc::ioctl(event.as_raw_fd(), ID, &raw mut id) })?;
    Ok(id)
}

#[cfg(test)]
#[cfg(any(
    target_arch = "x86_64",
    target_arch = "x86",
    target_arch = "aarch64",
    target_arch = "riscv64",
    target_arch = "s390x"
))]
mod tests {
    use std::mem::offset_of;

    use perf_event_open_sys::bindings as kernel;

    use super::*;
    use crate::mmap_page::{Capabilities, MmapPage};

    #[test]
    fn request_numbers_are_the_kernels() {
        macro_rules! check {
            ($($name:ident $(.$field:tt)?),*) => {$(
                assert_eq!($name $(.$field)?, kernel::$name as Number, stringify!($name));
            )*};
        }
        check!(ENABLE.0, DISABLE.0, REFRESH.0, RESET.0, SET_OUTPUT.0, PAUSE_OUTPUT.0);
        check!(PERIOD, SET_FILTER, ID);
        assert_eq!(GROUP, kernel::PERF_IOC_FLAG_GROUP);
        assert_eq!(FD_CLOEXEC, c_ulong::from(kernel::PERF_FLAG_FD_CLOEXEC));
    }

    #[test]
    fn the_page_is_laid_out_as_the_kernels() {
        macro_rules! check {
            ($($field:ident)*) => {$(
                let theirs = offset_of!(kernel::perf_event_mmap_page, $field);
                assert_eq!(offset_of!(MmapPage, $field), theirs, stringify!($field));
            )*};
        }
        check!(lock index offset time_enabled time_running pmc_width time_shift time_mult
            time_offset time_zero time_cycles time_mask data_head data_tail aux_head aux_tail
            aux_offset aux_size);
        let capabilities = offset_of!(kernel::perf_event_mmap_page, __bindgen_anon_1);
        assert_eq!(offset_of!(MmapPage, capabilities), capabilities);
        assert_eq!(size_of::<MmapPage>(), size_of::<kernel::perf_event_mmap_page>());
    }

    #[test]
    fn capabilities_are_the_kernels_bitfields() {
        macro_rules! check {
            ($($name:ident $set:ident,)*) => {$(
                let mut theirs = kernel::perf_event_mmap_page__bindgen_ty_1__bindgen_ty_1::default();
                theirs.$set(1);
                // SAFETY: the structure is 64 bits of bitfields, with no padding.
                let word: u64 = unsafe { std::mem::transmute(theirs) };
                assert_eq!(Capabilities::$name.bits(), word, stringify!($name));
            )*};
        }
        check! {
            BIT0_IS_DEPRECATED set_cap_bit0_is_deprecated,
            USER_RDPMC set_cap_user_rdpmc,
            USER_TIME set_cap_user_time,
            USER_TIME_ZERO set_cap_user_time_zero,
            USER_TIME_SHORT set_cap_user_time_short,
        }
    }
}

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

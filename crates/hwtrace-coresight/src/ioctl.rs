#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use nix::errno::Errno;
use nix::sys::ioctl::ioctl_num_type as Number;
use nix::{libc, request_code_write};

/// It is declared with the size of a pointer, though the kernel always copies 64 bits.
const SET_DRV_CONFIG: Number = request_code_write!(b'$', 12, size_of::<usize>());

/// Sends `PERF_EVENT_IOC_SET_DRV_CONFIG`, which chooses a sink by its [address](crate::Device::address).
///
/// Call it on every descriptor, after opening and before the AUX ring is mapped.
///
/// The request was posted in December 2018 and never merged, so mainline Linux answers ENOTTY. It
/// may give the number another meaning one day: prefer a [`Selection`](crate::Selection), which
/// sends it only to kernels that are too old to offer ids.
pub fn set_driver_config(event: impl AsFd, address: u64) -> io::Result<()> {
    // The earlier postings of this number read a string. With the zeros, that ends in our memory.
    let argument = [address, 0];
    // SAFETY: the request's direction lets the kernel only read, and `argument` outlives the call.
    let result =
        unsafe { libc::ioctl(event.as_fd().as_raw_fd(), SET_DRV_CONFIG, argument.as_ptr()) };
    Ok(Errno::result(result).map(drop)?)
}

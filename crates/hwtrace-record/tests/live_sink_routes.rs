//! The routes to a CoreSight sink on kernels that offer no ids.
//!
//! No released kernel has SET_DRV_CONFIG. This program's own `ioctl` takes the place of the C
//! library's, to watch that request and to answer it as the posted patches do.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{c_int, c_long, c_ulong};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::symlink;
use std::path::Path;

use hwtrace_abi::Attr;
use hwtrace_record::coresight::{ErrorKind, Route, Topology, set_driver_config};
use hwtrace_record::event::{AttrBuilder, Event, Sysfs, Target, current_thread};
use hwtrace_record::{Error, Note, Ready, Recorder};
use hwtrace_testkit::live::{self, Need};
use nix::errno::Errno;
use nix::libc;
use tempfile::TempDir;

const REQUEST: c_ulong = if cfg!(target_pointer_width = "64") { 0x4008_240c } else { 0x4004_240c };
const ENABLE_ETR1: &str = "/sys/bus/coresight/devices/tmc_etr1/enable_sink";

#[derive(Debug)]
struct Call {
    fd: c_int,
    request: c_ulong,
    argument: u64,
    is_on_event: bool,
    rings_mapped: usize,
}

thread_local! {
    /// `None` leaves the answer to the real kernel.
    static ANSWER: RefCell<Option<nix::Result<()>>> = const { RefCell::new(None) };
    static CALLS: RefCell<Vec<Call>> = const { RefCell::new(Vec::new()) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(fd: c_int, request: c_ulong, argument: *const u64) -> c_int {
    if request & 0xffff == REQUEST & 0xffff {
        let file = fs::read_link(format!("/proc/self/fd/{fd}")).unwrap();
        let is_on_event = file == Path::new("anon_inode:[perf_event]");
        // SAFETY: this request's argument points to a u64, which is what the tests check.
        let argument = unsafe { argument.read() };
        let call = Call { fd, request, argument, is_on_event, rings_mapped: rings_mapped() };
        CALLS.with_borrow_mut(|calls| calls.push(call));
        if let Some(answer) = ANSWER.with_borrow(|answer| *answer) {
            return answer.map_err(Errno::set).map_or(-1, |()| 0);
        }
    }
    // SAFETY: the caller's arguments go on as they came.
    unsafe { libc::syscall(libc::SYS_ioctl, c_long::from(fd), request, argument) as c_int }
}

fn rings_mapped() -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().matches("[perf_event]").count()
}

/// What `work` gives, and the requests that it made.
fn answering<T>(answer: Option<nix::Result<()>>, work: impl FnOnce() -> T) -> (T, Vec<Call>) {
    ANSWER.set(answer);
    (work(), CALLS.take())
}

/// The stand-in devices as an old kernel would show them, with no `sinks/`.
fn without_ids() -> Option<TempDir> {
    let module = fs::metadata("/sys/module/cs_standin");
    live::or_skip(Need::CoreSight, module.map_err(|_| "the stand-in sinks are not loaded"))?;
    let (root, pmu) = (TempDir::new().unwrap(), Path::new("bus/event_source/devices/cs_etm"));
    fs::create_dir_all(root.path().join(pmu)).unwrap();
    let files = ["type", "format", "cpu0", "cpu1"].map(|name| pmu.join(name));
    for path in files.into_iter().chain(["devices".into(), "bus/coresight".into()]) {
        let real = fs::canonicalize(Path::new("/sys").join(&path)).unwrap();
        symlink(real, root.path().join(path)).unwrap();
    }
    Some(root)
}

fn open(root: &Path, per_thread: bool) -> Result<Ready, Error> {
    let recorder = Recorder::new().sysfs(Sysfs::at(root)).events("cs_etm/@20080000.etr/u");
    recorder.threads([current_thread()]).per_thread(per_thread).open()
}

fn route(ready: &Ready) -> Option<Route> {
    ready.notes().iter().find_map(|note| match note {
        Note::Sink { route, .. } => Some(*route),
        _ => None,
    })
}

#[test]
fn the_request_has_a_pointers_size_and_carries_all_64_bits() {
    let (file, address) = (File::open("/dev/null").unwrap(), 0x1234_5678_2007_0000);
    let (outcome, calls) = answering(Some(Ok(())), || set_driver_config(&file, address));
    outcome.unwrap();
    let calls: Vec<_> = calls.iter().map(|call| (call.fd, call.request, call.argument)).collect();
    assert_eq!(calls, [(file.as_raw_fd(), REQUEST, address)]);
}

#[test]
fn a_real_kernel_does_not_know_the_request() {
    let event = Event::open(&AttrBuilder::dummy().user_only().build(), Target::ThisThread);
    let Some(event) = live::or_skip(Need::Events, event) else { return };
    let (outcome, _) = answering(None, || set_driver_config(&event, 0x2007_0000));
    assert_eq!(outcome.unwrap_err().raw_os_error(), Some(libc::ENOTTY));
}

#[test]
fn no_other_error_falls_back_to_enable_sink() {
    let root = TempDir::new().unwrap();
    for (file, text) in [
        ("amba/devices/20070000.etr/resource", "\t0000000020070000\t0000000020070fff\t200\n"),
        ("coresight/devices/20070000.etr/enable_sink", "0\n"),
        ("coresight/devices/22040000.etm/cpu", "0\n"),
    ] {
        let path = root.path().join("bus").join(file);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
    }
    let topology = Topology::discover(&Sysfs::at(root.path())).unwrap();
    let attach = |answer| {
        let selection = topology.select("0x20070000", &[Target::ThisThread], &mut Attr::default());
        let (mut selection, file) = (selection.unwrap(), File::open("/dev/null").unwrap());
        let (route, _) = answering(Some(answer), || selection.attach(file));
        (route.map_err(|error| error.kind()), selection.sink().is_enabled())
    };
    assert_eq!(attach(Ok(())), (Ok(Route::DriverConfig), false));
    assert_eq!(attach(Err(Errno::ENOTTY)), (Ok(Route::EnableSink), true));
    for errno in [Errno::EINVAL, Errno::EFAULT, Errno::EACCES] {
        assert_eq!(attach(Err(errno)), (Err(ErrorKind::Refused), false));
    }
}

#[test]
fn each_cpus_event_gets_the_address_after_its_open_and_before_its_rings() {
    let Some(root) = without_ids() else { return };
    let (ready, calls) = answering(Some(Ok(())), || open(root.path(), false).unwrap());
    assert_eq!(route(&ready), Some(Route::DriverConfig));
    let seen: Vec<_> =
        calls.iter().map(|it| (it.is_on_event, it.argument, it.rings_mapped)).collect();
    assert_eq!(seen, [(true, 0x2008_0000, 0), (true, 0x2008_0000, 2)]);
    assert_ne!(calls[0].fd, calls[1].fd);
    assert_eq!(rings_mapped(), 4);
}

#[test]
fn after_a_real_enotty_only_a_per_thread_trace_uses_enable_sink() {
    let Some(root) = without_ids() else { return };
    let (ready, _) = answering(None, || open(root.path(), true).unwrap());
    assert_eq!(route(&ready), Some(Route::EnableSink));
    assert_eq!(fs::read_to_string(ENABLE_ETR1).unwrap(), "0\n");
    drop(ready);
    let Err(Error::Sink(error)) = open(root.path(), false) else { panic!("it was not refused") };
    assert_eq!(error.kind(), ErrorKind::PerThreadOnly);
}

#[test]
fn a_kernel_with_ids_is_never_sent_the_request() {
    let Some(_) = without_ids() else { return };
    let (ready, calls) = answering(Some(Ok(())), || open(Path::new("/sys"), false).unwrap());
    assert_eq!((route(&ready), calls.len()), (Some(Route::SinkId), 0));
}

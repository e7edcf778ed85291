use std::fmt;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;

use hwtrace_abi::Attr;
use hwtrace_event::{CpuList, Target};
use nix::libc::{EINVAL, ENOTTY};

use crate::checks::cpus;
use crate::{Device, Error, ErrorKind, Topology, set_driver_config};

/// The bits of `config2` that hold a sink's id.
const SINK_ID: u64 = 0xffff_ffff;

/// How the kernel was told of the sink. The first of these that it knows is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Route {
    /// Its id in the attr, as in mainline Linux.
    SinkId,
    /// Its address in an [ioctl](set_driver_config) on each descriptor.
    DriverConfig,
    /// Its `enable_sink` file, which needs root and steers one event at a time.
    EnableSink,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::SinkId => "its id in config2",
            Self::DriverConfig => "its address in the SET_DRV_CONFIG ioctl",
            Self::EnableSink => "its enable_sink file",
        })
    }
}

/// A sink that has been chosen for some events, which are yet to be [attached](Self::attach).
///
/// Keep it until their AUX rings are mapped. Dropping it is [`finish`](Self::finish) with no errors.
///
/// ```no_run
/// use hwtrace_coresight::Topology;
/// use hwtrace_coresight::event::{Event, Spec, Sysfs, Target};
///
/// let (sysfs, target) = (Sysfs::new(), Target::ThisThread);
/// let mut attr = Spec::parse_list("cs_etm//u", &sysfs)?[0].attr().clone();
/// let mut selection = Topology::discover(&sysfs)?.select("20070000.etr", &[target], &mut attr)?;
///
/// let event = Event::open(&attr, target)?;
/// let route = selection.attach(&event)?;
/// let rings = (event.map_data(64 << 10)?, event.map_aux(1 << 20)?);
/// println!("tracing to {}, chosen by {route}", selection.sink().name());
/// selection.finish()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "on older kernels the sink is not chosen until an event is attached"]
pub struct Selection {
    sink: Device,
    other_sinks: Vec<Device>,
    cpus: CpuList,
    /// The CPUs that targets name.
    bound_cpus: CpuList,
    route: Option<Route>,
    /// What `enable_sink` held before we wrote to it.
    was_enabled: Option<bool>,
}

impl Topology {
    /// Chooses a [sink](Self::sink) for the events that will be opened with `attr` on `targets`.
    ///
    /// It makes the [checks](Self::check), and changes nothing but the attr.
    pub fn select(
        &self,
        sink: &str,
        targets: &[Target],
        attr: &mut Attr,
    ) -> Result<Selection, Error> {
        let sink = self.sink(sink)?;
        let cpus = self.check(Some(sink), targets)?;
        if let Some(id) = sink.id() {
            attr.config2 = attr.config2 & !SINK_ID | u64::from(id.0);
        }
        let others = self.devices().iter().filter(|device| device.is_sink() && *device != sink);
        Ok(Selection {
            sink: sink.clone(),
            other_sinks: others.cloned().collect(),
            cpus,
            bound_cpus: targets.iter().filter_map(|target| target.cpu()).collect(),
            route: sink.id().map(|_| Route::SinkId),
            was_enabled: None,
        })
    }
}

impl Selection {
    /// The sink.
    pub fn sink(&self) -> &Device {
        &self.sink
    }

    /// The CPUs that will be traced. A thread gives no trace while it runs on another.
    pub fn cpus(&self) -> &CpuList {
        &self.cpus
    }

    /// The route. On a kernel without ids, that is known only once an event has been attached.
    pub fn route(&self) -> Option<Route> {
        self.route
    }

    /// Sends an event's trace to the sink. Call it on every event, just before mapping its AUX ring.
    pub fn attach(&mut self, event: impl AsFd) -> Result<Route, Error> {
        let route = match self.route {
            Some(Route::SinkId) => Route::SinkId,
            Some(Route::EnableSink) => self.enable_sink()?,
            _ => self.send_address(event)?,
        };
        Ok(*self.route.insert(route))
    }

    /// Puts `enable_sink` back as it was, if that was the route. Call it once the rings are mapped.
    pub fn finish(mut self) -> Result<(), Error> {
        self.restore()
    }

    fn send_address(&mut self, event: impl AsFd) -> Result<Route, Error> {
        // No device is at 0, but the answer still shows whether the kernel knows the request.
        let (sink, address) = (&self.sink, self.sink.address());
        let why = match (set_driver_config(event, address.unwrap_or(0)), address) {
            // After any other error the kernel would ignore `enable_sink`, or let it steer one CPU.
            (Err(error), _) if error.raw_os_error() == Some(ENOTTY) && self.route.is_none() => {
                return self.enable_sink();
            }
            (_, None) => "it wants an address, and sysfs shows none".to_owned(),
            (Ok(()), _) => return Ok(Route::DriverConfig),
            (Err(error), _) if error.raw_os_error() == Some(EINVAL) => {
                "it knows no device at that address, or the event is not cs_etm".to_owned()
            }
            (Err(error), _) => error.to_string(),
        };
        let message = format!("the kernel refused SET_DRV_CONFIG for the sink {sink}: {why}");
        Err(Error::new(ErrorKind::Refused, message))
    }

    /// The kernel takes the first sink that is enabled, and clears the flag as it maps one ring.
    fn enable_sink(&mut self) -> Result<Route, Error> {
        let sink = &self.sink;
        if !self.bound_cpus.is_empty() {
            let message = format!(
                "this kernel can choose the sink {sink} only through sysfs, which steers one ring \
                 and not those of {}; trace per thread",
                cpus(&self.bound_cpus)
            );
            return Err(Error::new(ErrorKind::PerThreadOnly, message));
        } else if let Some(rival) = self.other_sinks.iter().find(|other| other.is_enabled()) {
            let message = format!(
                "the sink {rival} is enabled, and this kernel may take it in place of {}; write 0 \
                 to {}",
                sink.name(),
                rival.file("enable_sink").display()
            );
            return Err(Error::new(ErrorKind::InUse, message));
        }
        let was_enabled = sink.is_enabled();
        self.switch(true)?;
        self.was_enabled.get_or_insert(was_enabled);
        Ok(Route::EnableSink)
    }

    fn restore(&mut self) -> Result<(), Error> {
        let Some(was_enabled) = self.was_enabled.take() else { return Ok(()) };
        self.switch(was_enabled)
    }

    fn switch(&self, on: bool) -> Result<(), Error> {
        let path = self.sink.file("enable_sink");
        let file = File::options().write(true).truncate(true).open(&path);
        file.and_then(|mut file| file.write_all(if on { b"1\n" } else { b"0\n" }))
            .map_err(|cause| Error::unwritable(&path, &cause))
    }
}

impl Drop for Selection {
    fn drop(&mut self) {
        _ = self.restore();
    }
}

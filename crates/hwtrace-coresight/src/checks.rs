//! What the kernel would answer with ENOMEM, or with no trace and no error.

use hwtrace_abi::Cpu;
use hwtrace_event::{CpuList, Target};

use crate::{Device, Error, ErrorKind, Role, Topology};

/// The ids from 0x01 to 0x6f. See `drivers/hwtracing/coresight/coresight-trace-id.h`.
const TRACE_IDS: usize = 0x6f;
/// Where a CPU's id is 0x10 plus twice its number, this is the first that has none.
const FIRST_WITHOUT_FIXED_ID: Cpu = Cpu(48);

impl Topology {
    /// Checks that these targets can be traced to a sink or, for `None`, to the kernel's default.
    ///
    /// Returns the CPUs that will be traced. A target that names no CPU gives no trace on the others.
    pub fn check(&self, sink: Option<&Device>, targets: &[Target]) -> Result<CpuList, Error> {
        let sinks: Vec<_> = sink.map_or_else(|| self.sinks().collect(), |sink| vec![sink]);
        // An old kernel gives a sink that was enabled by hand to one ring.
        let is_left_to_sysfs = || {
            sinks.iter().any(|it| it.is_enabled()) && targets.iter().all(|it| it.cpu().is_none())
        };
        if sinks.is_empty() {
            let message =
                "there is no CoreSight sink; try `modprobe coresight-tmc`, or coresight-trbe";
            return Err(Error::new(ErrorKind::NoDevices, message));
        } else if self.cpus().is_empty() {
            let message = "no CPU has a CoreSight tracer; try `modprobe coresight-etm4x`";
            return Err(Error::new(ErrorKind::NoDevices, message));
        } else if sink.is_none() && !self.has_sink_ids && !is_left_to_sysfs() {
            let message =
                format!("this kernel has no default sink; name one, such as {}", sinks[0]);
            return Err(Error::new(ErrorKind::NoSuchSink, message));
        }
        let cpus = self.check_paths(sink, &sinks, targets)?;
        self.check_not_in_use(sink, &cpus)?;
        self.check_trace_ids(&sinks, &cpus)?;
        Ok(cpus)
    }

    fn may_reach(&self, sink: &Device) -> CpuList {
        self.cpus_reaching(sink).unwrap_or_else(|| self.cpus())
    }

    fn check_paths(
        &self,
        named: Option<&Device>,
        sinks: &[&Device],
        targets: &[Target],
    ) -> Result<CpuList, Error> {
        let reaching: CpuList =
            sinks.iter().flat_map(|sink| self.may_reach(sink).to_vec()).collect();
        let runs_anywhere = targets.iter().any(|target| target.cpu().is_none());
        let wanted: CpuList = targets.iter().filter_map(|target| target.cpu()).collect();
        let unreachable = without(&wanted, &reaching);
        if unreachable.is_empty() && !reaching.is_empty() {
            return Ok(if runs_anywhere { reaching } else { wanted });
        }
        let goal = named.map_or_else(|| "any sink".to_owned(), Device::to_string);
        let untraceable = without(&wanted, &self.cpus());
        let problem = if !untraceable.is_empty() {
            format!("there is no CoreSight tracer on {}", cpus(&untraceable))
        } else if reaching.is_empty() {
            format!("there is no path from any CPU to {goal}")
        } else {
            format!("there is no path from {} to {goal}", cpus(&unreachable))
        };
        let serves_all = |sink: &&Device| {
            let reaching = self.may_reach(sink);
            !reaching.is_empty() && without(&wanted, &reaching).is_empty()
        };
        let others: Vec<_> = self.sinks().filter(serves_all).map(Device::name).collect();
        let mut cures = Vec::new();
        if !others.is_empty() {
            cures.push(format!("choose {}", others.join(" or ")));
        }
        if !reaching.is_empty() {
            cures.push(format!("trace only {}", cpus(&reaching)));
        }
        if cures.is_empty() {
            cures.push("load the drivers of the funnels and replicators".to_owned());
        }
        let cure = cures.join(", or ");
        Err(Error::new(ErrorKind::NoPath, format!("{problem}; {cure}")))
    }

    /// A sink that is merely enabled is free. It is taken once a source is enabled too.
    fn check_not_in_use(&self, sink: Option<&Device>, cpus: &CpuList) -> Result<(), Error> {
        let is_source = |device: &&Device| matches!(device.role(), Role::Tracer(_) | Role::Source);
        for source in self.devices().iter().filter(is_source).filter(|it| it.is_enabled()) {
            let is_fed = |sink: &&Device| {
                sink.is_enabled() && self.upstream(sink).is_none_or(|it| it.contains(source.name()))
            };
            let taken = match (sink.filter(is_fed), source.role()) {
                (Some(sink), _) => format!("the sink {sink}"),
                (_, Role::Tracer(cpu)) if cpus.contains(&cpu) => format!("the tracer of CPU {cpu}"),
                _ => continue,
            };
            let message = format!(
                "{taken} is in use by a trace that was started through sysfs; to end that, write 0 \
                 to {}",
                source.file("enable_source").display()
            );
            return Err(Error::new(ErrorKind::InUse, message));
        }
        Ok(())
    }

    /// Only CPUs that share a sink need ids.
    fn check_trace_ids(&self, sinks: &[&Device], traced: &CpuList) -> Result<(), Error> {
        let has_own = |cpu: &Cpu| sinks.iter().any(|sink| sink.role() == Role::CpuSink(*cpu));
        let sharing: CpuList = traced.iter().copied().filter(|cpu| !has_own(cpu)).collect();
        let ids = TRACE_IDS * sinks.iter().filter(|sink| sink.role() == Role::Sink).count();
        let beyond: CpuList =
            sharing.iter().copied().filter(|&cpu| cpu >= FIRST_WITHOUT_FIXED_ID).collect();
        let message = if self.has_fixed_trace_ids && !beyond.is_empty() {
            format!(
                "this kernel has trace ids only for CPUs below {FIRST_WITHOUT_FIXED_ID}; leave out \
                 {}, or use Linux 6.3 or later",
                cpus(&beyond)
            )
        } else if sharing.len() > ids {
            let count = sharing.len();
            format!("{count} CPUs cannot share {ids} trace ids; trace at most that many CPUs")
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::TooManyCpus, message))
    }
}

fn without(all: &CpuList, some: &CpuList) -> CpuList {
    all.iter().copied().filter(|cpu| !some.contains(cpu)).collect()
}

pub(crate) fn cpus(list: &CpuList) -> String {
    format!("CPU{} {list}", if list.len() == 1 { "" } else { "s" })
}

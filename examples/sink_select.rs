//! Traces every CPU to one CoreSight sink, and says how the kernel was told of it.
//!
//!     cargo run --example sink_select [SINK]
//!
//! SINK is a name such as `tmc_etr0` or `20070000.etr`, or an address. The default is the sink that
//! most CPUs reach. It needs the right to watch whole CPUs.

use std::error::Error;
use std::process::ExitCode;

fn main() -> ExitCode {
    let outcome = trace(std::env::args().nth(1));
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

#[cfg(target_os = "linux")]
fn trace(name: Option<String>) -> Result<(), Box<dyn Error>> {
    use hwtrace_coresight::Topology;
    use hwtrace_event::{AttrBuilder, Event, Sysfs, Target};

    let sysfs = Sysfs::new();
    let topology = Topology::discover(&sysfs)?;
    let cpus_of = |sink| topology.cpus_reaching(sink).unwrap_or_else(|| topology.cpus());
    let sink = match name {
        Some(name) => topology.sink(&name)?,
        None => topology.sinks().max_by_key(|sink| cpus_of(sink).len()).ok_or("no sinks")?,
    };

    let mut attr = AttrBuilder::new(sysfs.find_pmus("cs_etm")?[0].kind(), 0).disabled().build();
    let cpus = sysfs.online_cpus()?;
    let targets: Vec<_> = cpus.iter().map(|&cpu| Target::Cpu(cpu)).collect();
    let mut selection = topology.select(sink.name(), &targets, &mut attr)?;
    let mut rings = Vec::new();
    for (cpu, target) in cpus.iter().zip(targets) {
        let event = Event::open(&attr, target)?;
        let route = selection.attach(&event)?;
        println!("CPU {cpu} traces to {sink}, chosen by {route}");
        let (data, aux) = (event.map_data(64 << 10)?, event.map_aux(1 << 20)?);
        rings.push((aux, data, event));
    }
    selection.finish()?;

    rings.iter().try_for_each(|(_, _, event)| event.enable())?;
    std::thread::sleep(std::time::Duration::from_millis(10));
    rings.iter().try_for_each(|(_, _, event)| event.disable())?;

    // The last CPU to stop empties the sink into its ring, so others may have nothing.
    let mut bytes = 0;
    for (aux, ..) in &mut rings {
        bytes += aux.read()?.len();
    }
    println!("{bytes} bytes of trace");
    if bytes > 0 { Ok(()) } else { Err("no trace came; another process may have the sink".into()) }
}

#[cfg(not(target_os = "linux"))]
fn trace(_: Option<String>) -> Result<(), Box<dyn Error>> {
    Err("only Linux has perf events".into())
}

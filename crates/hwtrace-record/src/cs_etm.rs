//! CoreSight: the choice of sink, and what a decoder must be told about each CPU's tracer.

use hwtrace_abi::{Attr, Cpu};
use hwtrace_coresight::{Device, Selection, SinkId, Topology};
use hwtrace_data::{AuxInfo, CoreSightInfo, Tracer, TracerKind};
use hwtrace_event::{CpuList, Event, Pmu, Spec, Sysfs, Target};

use crate::{Error, Note};

/// Kernels prefer to give a CPU below this the id 0x10 plus twice its number.
const CPUS_WITH_USUAL_IDS: u32 = 48;
/// Every kernel takes this bit of `config` for timestamps, even where the term has moved.
const OLD_TIMESTAMP: u64 = 1 << 28;

/// What is settled about a CoreSight event before it is opened.
#[derive(Debug)]
pub(crate) struct CoreSight {
    /// `None` leaves the choice to the kernel.
    selection: Option<Selection>,
    info: CoreSightInfo,
    untraced: CpuList,
    /// The fewest pairs of address comparators that a tracer has.
    pub(crate) comparator_pairs: Option<u64>,
}

impl CoreSight {
    /// Completes the event's attr with its sink and the defaults.
    pub(crate) fn prepare(
        spec: &mut Spec,
        pmu: &Pmu,
        targets: &[Target],
        is_timed: bool,
        sysfs: &Sysfs,
    ) -> Result<Self, Error> {
        let topology = Topology::discover(sysfs)?;
        let id = pmu.get(spec.attr(), "sinkid").filter(|&id| id != 0);
        let sink = match (spec.driver_terms(), id) {
            ([], None) => None,
            ([], Some(id)) => Some(topology.sink_with_id(SinkId(id as u32))?.name().to_owned()),
            ([name], None) => Some(name.clone()),
            _ => return Err(Error::Options(format!("`{}` names several sinks", spec.name()))),
        };
        let selection =
            sink.map(|sink| topology.select(&sink, targets, spec.attr_mut())).transpose()?;
        let cpus = match &selection {
            Some(selection) => selection.cpus().clone(),
            None => topology.check(None, targets)?,
        };
        let tracers: Vec<_> =
            cpus.iter().filter_map(|&cpu| Some((cpu, topology.tracer(cpu)?))).collect();

        let is_per_thread = targets.iter().any(|target| target.cpu().is_none());
        // Without these, a decoder can neither place trace among mappings nor tell threads apart.
        let all =
            |has: fn(&Device) -> Option<bool>| tracers.iter().all(|it| has(it.1) == Some(true));
        if (is_timed || !is_per_thread) && all(has_timestamps) {
            spec.set_default("timestamp", 1)?;
        }
        let names_context = spec.is_set("contextid1") || spec.is_set("contextid2");
        if !is_per_thread && all(has_context_ids) && !names_context {
            spec.set_default("contextid", 1)?;
        }
        let mut info = CoreSightInfo::new(pmu.kind());
        // Older perfs refuse version 2, and would take the expected ids for the real ones.
        info.version = if cpus.iter().all(|cpu| cpu.0 < CPUS_WITH_USUAL_IDS) { 1 } else { 2 };
        let described =
            tracers.iter().map(|&(cpu, tracer)| describe(cpu, tracer, pmu, spec.attr()));
        info.tracers = described.collect::<Result<_, _>>()?;
        let online = sysfs.online_cpus()?;
        let untraced = online.iter().copied().filter(|cpu| is_per_thread && !cpus.contains(cpu));
        let comparator_pairs = tracers.iter().filter_map(|it| it.1.register("nr_addr_cmp")).min();
        Ok(Self { selection, info, untraced: untraced.collect(), comparator_pairs })
    }

    /// Each event needs this between its opening and the mapping of its AUX ring.
    pub(crate) fn attach(&mut self, event: &Event) -> Result<(), Error> {
        if let Some(selection) = &mut self.selection {
            selection.attach(event)?;
        }
        Ok(())
    }

    /// Call it once the rings are mapped.
    pub(crate) fn finish(
        mut self,
        snapshots: bool,
        notes: &mut Vec<Note>,
    ) -> Result<AuxInfo, Error> {
        let chosen = self.selection.as_ref().and_then(|it| Some((it.sink().clone(), it.route()?)));
        notes.push(chosen.map_or(Note::DefaultSink, |(sink, route)| Note::Sink { sink, route }));
        if !self.untraced.is_empty() {
            notes.push(Note::UntracedCpus(self.untraced));
        }
        if let Some(selection) = self.selection {
            selection.finish()?;
        }
        self.info.is_snapshot = snapshots;
        Ok(self.info.to_aux_info())
    }
}

fn has_timestamps(tracer: &Device) -> Option<bool> {
    Some(tracer.register("trcidr/trcidr0")? >> 24 & 0x1f != 0)
}

fn has_context_ids(tracer: &Device) -> Option<bool> {
    Some(tracer.register("trcidr/trcidr2")? >> 5 & 0x1f != 0)
}

fn describe(cpu: Cpu, tracer: &Device, pmu: &Pmu, attr: &Attr) -> Result<Tracer, Error> {
    let is_on = |term| pmu.get(attr, term).is_some_and(|value| value != 0);
    let bits =
        |bits: &[(bool, u32)]| bits.iter().map(|&(is_on, bit)| u64::from(is_on) << bit).sum();
    // `contextid` stands for one of the two, where the kernel has two.
    let (in_el1, in_el2) = match pmu.term("contextid1") {
        Some(_) => (is_on("contextid1"), is_on("contextid2")),
        None => (is_on("contextid"), false),
    };
    let timestamps = is_on("timestamp") || attr.config & OLD_TIMESTAMP != 0;
    let (cycles, returns, branches) =
        (is_on("cycacc"), is_on("retstack"), is_on("branch_broadcast"));

    let architecture = tracer.register("mgmt/trcdevarch");
    let is_ete = architecture.is_some_and(|it| it & 0xffff == 0x5a13);
    let (kind, settings, files): (_, u64, &[&str]) = if tracer.register("mgmt/etmidr").is_some() {
        let settings = [(branches, 8), (cycles, 12), (in_el1, 14), (timestamps, 28), (returns, 29)];
        (TracerKind::ETM3, bits(&settings), &["mgmt/etmccer", "mgmt/etmidr"])
    } else {
        let settings = [
            (branches, 3),
            (cycles, 4),
            (in_el1, 6),
            (in_el2, 7),
            (timestamps, 11),
            (returns, 12),
            (in_el2, 15),
        ];
        let files = &[
            "trcidr/trcidr0",
            "trcidr/trcidr1",
            "trcidr/trcidr2",
            "trcidr/trcidr8",
            "mgmt/trcauthstatus",
        ];
        (if is_ete { TracerKind::ETE } else { TracerKind::ETM4 }, bits(&settings), files)
    };

    let mut parameters = vec![settings, (0x10 + 2 * (cpu.0 % CPUS_WITH_USUAL_IDS)).into()];
    for &file in files {
        let unreadable = || Error::Tracer { name: tracer.name().to_owned(), file };
        parameters.push(tracer.register(file).ok_or_else(unreadable)?);
    }
    parameters.extend(architecture.filter(|_| is_ete));
    // The file holds -1 where the source is unknown.
    let clock = tracer.register("ts_source").unwrap_or(u64::MAX);
    if kind != TracerKind::ETM3 {
        parameters.push(clock);
    }
    Ok(Tracer::new(cpu, kind, parameters))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::tests::tree;

    const ETM4: [(&str, &str); 5] = [
        ("trcidr/trcidr0", "0x28000ea1"),
        ("trcidr/trcidr1", "0x4100f423"),
        ("trcidr/trcidr2", "0x20001088"),
        ("trcidr/trcidr8", "0x0"),
        ("mgmt/trcauthstatus", "0xcc"),
    ];

    /// The config and the metadata of an event on one CPU, under Linux 7 at EL2.
    fn prepared(
        terms: &str,
        cpu: u32,
        files: &[(&str, &str)],
    ) -> Result<(u64, CoreSightInfo), Error> {
        let root = tempfile::tempdir().unwrap();
        let pmu = [
            ("type", "9"),
            ("format/timestamp", "config:4-7"),
            ("format/cycacc", "config:12"),
            ("format/contextid1", "config:14"),
            ("format/contextid2", "config:15"),
            ("format/contextid", "config:15"),
            ("sinks/tmc_etr0", "0x1"),
        ];
        tree(root.path(), "bus/event_source/devices/cs_etm", &pmu);
        let devices = [("etm/cpu", &*cpu.to_string()), ("tmc_etr0/enable_sink", "0")];
        tree(root.path(), "bus/coresight/devices", &devices);
        tree(root.path(), "bus/coresight/devices/etm", files);
        tree(root.path(), "devices/system/cpu", &[("online", "0-63")]);
        let sysfs = Sysfs::at(root.path());
        let spec = &mut Spec::parse_list(&format!("cs_etm/{terms}/"), &sysfs)?[0];
        let pmu = spec.pmu().unwrap().clone();
        let info = CoreSight::prepare(spec, &pmu, &[Target::Cpu(Cpu(cpu))], true, &sysfs)?.info;
        Ok((spec.attr().config, info))
    }

    #[test]
    fn the_settings_follow_the_terms_wherever_the_kernel_has_put_them() {
        let settings = |terms| {
            let (config, info) = prepared(terms, 1, &ETM4).unwrap();
            (config, info.tracers[0].register("TRCCONFIGR").unwrap())
        };
        assert_eq!(settings(""), (0x8010, 0x8880));
        assert_eq!(settings("contextid1,cycacc,timestamp=0"), (0x5000, 0x50));
        assert_eq!(settings("config=0x10000000"), (0x1000_0000, 0x800));
    }

    #[test]
    fn each_kind_of_tracer_gives_its_own_registers() {
        let ete = [&ETM4[..], &[("mgmt/trcdevarch", "0x47705a13"), ("ts_source", "1")]].concat();
        let info = prepared("", 50, &ete).unwrap().1;
        assert_eq!((info.version, info.tracers[0].kind), (2, TracerKind::ETE));
        let expected = [0x14, 0x2800_0ea1, 0x4100_f423, 0x2000_1088, 0, 0xcc, 0x4770_5a13, 1];
        assert_eq!(info.tracers[0].parameters[1..], expected);

        let info =
            prepared("cycacc", 1, &[("mgmt/etmccer", "0x5"), ("mgmt/etmidr", "0x6")]).unwrap().1;
        assert_eq!((info.version, info.tracers[0].kind), (1, TracerKind::ETM3));
        assert_eq!(info.tracers[0].parameters, [0x1000, 0x12, 5, 6]);

        let error = prepared("", 1, &ETM4[..4]).unwrap_err().to_string();
        assert!(error.contains("mgmt/trcauthstatus of the tracer etm"), "{error}");
    }
}

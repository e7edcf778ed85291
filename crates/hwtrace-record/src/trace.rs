//! The kinds of hardware trace: their defaults, and what a decoder must be told about them.

use hwtrace_abi::{AttrFlags, Cpu};
use hwtrace_data::{AuxInfo, PtInfo, PtSwitches, SpeCpu, SpeInfo};
use hwtrace_event::{Pmu, Spec, Sysfs, Term};
use hwtrace_time::Conversion;

use crate::{Error, Rate};

const SPE_PERIOD: u64 = 4096;
/// About every 16 KiB for PSB packets, and every 8 crystal ticks for MTC packets.
const PT_PERIOD: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TraceKind {
    Spe,
    Pt,
    CoreSight,
}

/// How a recording tells which thread had a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Switches {
    /// Each thread has its own ring.
    None,
    PerTask,
    CpuWide,
}

impl TraceKind {
    pub(crate) fn of(spec: &Spec) -> Result<Option<Self>, Error> {
        match spec.pmu().map(Pmu::family) {
            Some("cs_etm") => Ok(Some(Self::CoreSight)),
            _ if !spec.driver_terms().is_empty() => Err(Error::Options(format!(
                "`{}` cannot take `@{}`",
                spec.name(),
                spec.driver_terms()[0]
            ))),
            Some("arm_spe") => Ok(Some(Self::Spe)),
            Some("intel_pt") => Ok(Some(Self::Pt)),
            Some(family @ "intel_bts") => {
                Err(Error::Options(format!("{family} trace cannot be recorded; use `perf record`")))
            }
            _ => Ok(None),
        }
    }

    /// Fills in what the user left open. `rate` is the recording's, which a frequency does not apply to.
    pub(crate) fn apply_defaults(self, spec: &mut Spec, rate: Option<Rate>) -> Result<(), Error> {
        if spec.attr().flags.contains(AttrFlags::FREQ) {
            return Err(Error::Options(format!(
                "`{}` takes a period, not a frequency",
                spec.name()
            )));
        }
        let Some(pmu) = spec.pmu().cloned() else { return Ok(()) };
        let period = match (self, rate) {
            (Self::Spe, Some(Rate::Period(period))) => period.get(),
            (Self::Spe, _) => {
                pmu.number("caps/min_interval").map_or(SPE_PERIOD, |least| least.max(SPE_PERIOD))
            }
            (Self::Pt | Self::CoreSight, _) => 1,
        };
        if !spec.has_rate() {
            spec.attr_mut().sample_period = period;
        }
        let defaults = match self {
            // Jitter keeps the period from falling into step with a loop.
            Self::Spe => vec![("ts_enable", 1), ("jitter", 1)],
            Self::Pt => pt_defaults(&pmu),
            // Its defaults depend on the tracers, and so on the sink.
            Self::CoreSight => Vec::new(),
        };
        for (term, value) in defaults {
            spec.set_default(term, value)?;
        }
        Ok(())
    }
}

fn pt_defaults(pmu: &Pmu) -> Vec<(&'static str, u64)> {
    // The longest period that the CPU offers up to ours, or else its shortest.
    let period = |capability, offered| {
        let offered =
            pmu.hex(offered).filter(|&offered| offered != 0 && pmu.hex(capability) == Some(1))?;
        let short = offered & ((2 << PT_PERIOD) - 1);
        Some(u64::from(short.checked_ilog2().unwrap_or(offered.trailing_zeros())))
    };
    let mut defaults = vec![("pt", 1), ("branch", 1), ("tsc", 1)];
    if let Some(period) = period("caps/mtc", "caps/mtc_periods") {
        defaults.extend([("mtc", 1), ("mtc_period", period)]);
    }
    if let Some(period) = period("caps/psb_cyc", "caps/psb_periods") {
        defaults.push(("psb_period", period));
    }
    defaults
}

/// Older perfs misread version 2, so it is written only where the cores differ.
pub(crate) fn spe_info(pmus: &[&Pmu], cpus: &[Cpu], sysfs: &Sysfs) -> Option<AuxInfo> {
    let mut info = SpeInfo::new(pmus.first()?.kind());
    // Revisions of one core have the same codes.
    let core = |&cpu| sysfs.midr(cpu).map(|midr| midr & 0xff0f_fff0);
    if pmus.len() > 1 || cpus.iter().any(|cpu| core(cpu) != core(&cpus[0])) {
        info.cpus.extend(cpus.iter().map(|&cpu| {
            let pmu = pmus.iter().find(|pmu| pmu.cpus().is_none_or(|cpus| cpus.contains(&cpu)));
            let mut described = SpeCpu::new(cpu);
            described.midr = sysfs.midr(cpu);
            described.pmu = pmu.map(|pmu| pmu.kind());
            described.min_interval = pmu.and_then(|pmu| pmu.number("caps/min_interval"));
            described.event_filter = pmu.and_then(|pmu| pmu.hex("caps/event_filter"));
            described
        }));
    }
    Some(info.to_aux_info())
}

pub(crate) fn pt_info(
    pmu: &Pmu,
    conversion: Option<Conversion>,
    switches: Switches,
    snapshots: bool,
    filter: &str,
) -> AuxInfo {
    let mask = |name| pmu.term(name).map_or(0, Term::mask);
    let mut info = PtInfo::new(pmu.kind());
    info.conversion = conversion.map(Ok);
    (info.tsc_mask, info.noretcomp_mask) = (mask("tsc"), mask("noretcomp"));
    (info.mtc_mask, info.mtc_period_mask) = (mask("mtc"), mask("mtc_period"));
    info.cyc_mask = mask("cyc");
    info.switches = match switches {
        Switches::None => PtSwitches::NONE,
        Switches::PerTask => PtSwitches::PER_TASK,
        Switches::CpuWide => PtSwitches::CPU_WIDE,
    };
    (info.is_snapshot, info.is_per_cpu) = (snapshots, switches != Switches::None);
    info.tsc_per_crystal = pmu.text("tsc_art_ratio").and_then(|text| {
        let (numerator, denominator) = text.split_once(':')?;
        numerator.parse().ok().zip(denominator.parse().ok())
    });
    info.nominal_ratio = pmu.number("max_nonturbo_ratio").and_then(|ratio| ratio.try_into().ok());
    info.filter = filter.into();
    info.has_event_trace = pmu.hex("caps/event_trace").is_some_and(|has| has != 0);
    info.to_aux_info()
}

#[cfg(test)]
pub(crate) mod tests {
    use std::fs;
    use std::path::Path;

    use hwtrace_abi::PmuType;

    use super::*;

    pub(crate) fn tree(root: &Path, directory: &str, files: &[(&str, &str)]) {
        for (name, text) in files {
            let path = root.join(directory).join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }

    fn with_defaults(text: &str, sysfs: &Sysfs) -> Vec<Spec> {
        let mut specs = Spec::parse_list(text, sysfs).unwrap();
        for spec in &mut specs {
            TraceKind::of(spec).unwrap().unwrap().apply_defaults(spec, None).unwrap();
        }
        specs
    }

    #[test]
    fn pt_gets_the_config_and_the_words_of_a_skylake() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("type", "8"),
            ("format/pt", "config:0"),
            ("format/cyc", "config:1"),
            ("format/mtc", "config:9"),
            ("format/tsc", "config:10"),
            ("format/noretcomp", "config:11"),
            ("format/branch", "config:13"),
            ("format/mtc_period", "config:14-17"),
            ("format/psb_period", "config:24-27"),
            ("caps/mtc", "1"),
            ("caps/mtc_periods", "249"),
            ("caps/psb_cyc", "1"),
            ("caps/psb_periods", "3f"),
            ("tsc_art_ratio", "200:2"),
            ("max_nonturbo_ratio", "24"),
        ];
        tree(root.path(), "bus/event_source/devices/intel_pt", &files);
        let sysfs = Sysfs::at(root.path());
        let spec = &with_defaults("intel_pt//u", &sysfs)[0];
        assert_eq!((spec.attr().config, spec.attr().sample_period), (0x300_e601, 1));
        assert_eq!(with_defaults("intel_pt/tsc=0,cyc/", &sysfs)[0].attr().config, 0x300_e203);

        let conversion = Conversion::new(31, 900, 7).ok();
        let info = pt_info(spec.pmu().unwrap(), conversion, Switches::CpuWide, false, "");
        assert_eq!(
            info.words,
            [8, 31, 900, 7, 1, 0x400, 0x800, 3, 0, 1, 0x200, 0x3c000, 200, 2, 2, 24, 0, 0]
        );
    }

    #[test]
    fn spe_has_the_short_header_unless_the_cores_differ() {
        let root = tempfile::tempdir().unwrap();
        for (number, midr) in ["0x411fd0c0", "0x413fd0c1", "0x410fd400"].into_iter().enumerate() {
            tree(
                root.path(),
                &format!("devices/system/cpu/cpu{number}"),
                &[("regs/identification/midr_el1", midr)],
            );
        }
        for (name, kind, cpus, least) in
            [("arm_spe_0", "9", "0-1", "1024"), ("arm_spe_1", "10", "2", "8192")]
        {
            let files = [
                ("type", kind),
                ("cpumask", cpus),
                ("format/ts_enable", "config:0"),
                ("caps/min_interval", least),
            ];
            tree(root.path(), &format!("bus/event_source/devices/{name}"), &files);
        }
        let sysfs = Sysfs::at(root.path());
        let specs = with_defaults("arm_spe//", &sysfs);
        let settings: Vec<_> =
            specs.iter().map(|spec| (spec.attr().config, spec.attr().sample_period)).collect();
        assert_eq!(settings, [(1, 4096), (1, 8192)]);

        let pmus: Vec<_> = specs.iter().filter_map(Spec::pmu).collect();
        assert_eq!(spe_info(&pmus[..1], &[Cpu(0), Cpu(1)], &sysfs).unwrap().words, [9, 0]);
        let mixed =
            SpeInfo::parse(&spe_info(&pmus, &[Cpu(1), Cpu(2)], &sysfs).unwrap().words).unwrap();
        let cores: Vec<_> = mixed.cpus.iter().map(|cpu| (cpu.midr, cpu.pmu)).collect();
        assert_eq!(
            cores,
            [(Some(0x413f_d0c1), Some(PmuType(9))), (Some(0x410f_d400), Some(PmuType(10)))]
        );
    }
}

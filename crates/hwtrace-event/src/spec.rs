use hwtrace_abi::{Attr, AttrFlags, PmuType};

use crate::files::parse_number;
use crate::pmu::unknown_term;
use crate::syntax::{self, ParsedEvent};
use crate::term::WORDS;
use crate::{CpuList, Error, ErrorKind, Pmu, Sysfs, Term, names};

/// The terms that every event has, besides the whole words.
const COMMON_TERMS: [&str; 3] = ["period", "freq", "name"];

/// An event that was written in perf's syntax, resolved against a machine's PMUs.
///
/// | form | examples |
/// |---|---|
/// | generic | `cycles`, `cpu-clock`, `LLC-load-misses`, `r1a8` |
/// | tracepoint | `sched:sched_switch` |
/// | a PMU's terms or aliases | `intel_pt/cyc/`, `arm_spe/min_latency=40/`, `msr/tsc/`, `tsc` |
/// | terms of any event | `cycles/period=1000,name=c/`, `freq=99`, `config=1` to `config4=1` |
/// | modifiers `u`, `k`, `h`, `G`, `H`, `p`, `P`, `S` | `cycles:upp`, `intel_pt//u`, `{cycles,instructions}:S` |
/// | lists and groups | `cpu-clock,{cycles,instructions}:u` |
///
/// ```
/// use hwtrace_event::{Spec, Sysfs};
///
/// let specs = Spec::parse_list("cpu-clock/period=100000/u,page-faults", &Sysfs::new())?;
/// assert_eq!(specs[0].attr().sample_period, 100_000);
/// assert_eq!(specs[1].name(), "page-faults");
/// # Ok::<(), hwtrace_event::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    name: String,
    attr: Attr,
    pmu: Option<Pmu>,
    group: Option<usize>,
    has_privilege_modifiers: bool,
    has_rate: bool,
    wants_highest_precision: bool,
    chosen: Vec<Term>,
    driver_terms: Vec<String>,
}

impl Spec {
    /// The events of a list, in order.
    ///
    /// A [family](Pmu::family) such as `arm_spe` gives one for each of its PMUs. So does a generic
    /// hardware event on a machine with several kinds of core.
    pub fn parse_list(list: &str, sysfs: &Sysfs) -> Result<Vec<Self>, Error> {
        let mut specs = Vec::new();
        for parsed in syntax::events(list)? {
            for mut spec in Self::resolve(&parsed, sysfs)? {
                spec.apply_terms(&parsed)?;
                spec.has_privilege_modifiers = parsed.apply_modifiers(&mut spec.attr)?;
                spec.wants_highest_precision = parsed.letters().any(|letter| letter == 'P');
                spec.group = parsed.group.map(|(number, _)| number);
                specs.push(spec);
            }
        }
        Ok(specs)
    }

    /// The name that perf would show, such as `arm_spe_0/ts_enable=1/u`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the text asks for, with all else 0.
    pub fn attr(&self) -> &Attr {
        &self.attr
    }

    /// The attr, to add to.
    pub fn attr_mut(&mut self) -> &mut Attr {
        &mut self.attr
    }

    /// The PMU. Generic events and tracepoints need none.
    pub fn pmu(&self) -> Option<&Pmu> {
        self.pmu.as_ref()
    }

    /// The CPUs on which to open the event, or `None` if any will do.
    pub fn cpus(&self) -> Option<&CpuList> {
        self.pmu()?.cpus()
    }

    /// Which pair of braces it lies in, counted from 0 in its list.
    ///
    /// On each CPU, a group's leader is the first of its events that belongs there.
    pub fn group(&self) -> Option<usize> {
        self.group
    }

    /// Whether it, or its group, has one of the modifiers `u`, `k` and `h`.
    pub fn has_privilege_modifiers(&self) -> bool {
        self.has_privilege_modifiers
    }

    /// Whether it has the modifier `P`, which leaves its `precise_ip` to
    /// [`Event::highest_precision`](crate::Event::highest_precision).
    pub fn wants_highest_precision(&self) -> bool {
        self.wants_highest_precision
    }

    /// Whether it has `period=` or `freq=`.
    pub fn has_rate(&self) -> bool {
        self.has_rate
    }

    /// Whether the text set a PMU's term: by name, by an alias, or with the whole word.
    pub fn is_set(&self, term: &str) -> bool {
        self.term(term).is_some_and(|term| self.chosen.iter().any(|set| set.overlaps(&term)))
    }

    /// Sets a term, unless the text [did](Self::is_set) or the PMU lacks it.
    pub fn set_default(&mut self, term: &str, value: u64) -> Result<(), Error> {
        let term = self.term(term).filter(|_| !self.is_set(term));
        term.map_or(Ok(()), |term| term.set(&mut self.attr, value))
    }

    /// The terms of the form `@name`, without the `@`. They are left for the caller to apply.
    pub fn driver_terms(&self) -> &[String] {
        &self.driver_terms
    }

    fn new(name: impl Into<String>, attr: Attr, pmu: Option<Pmu>) -> Self {
        Self {
            name: name.into(),
            attr,
            pmu,
            group: None,
            has_privilege_modifiers: false,
            has_rate: false,
            wants_highest_precision: false,
            chosen: Vec::new(),
            driver_terms: Vec::new(),
        }
    }

    /// The events that a name stands for, before terms and modifiers.
    fn resolve(parsed: &ParsedEvent<'_>, sysfs: &Sysfs) -> Result<Vec<Self>, Error> {
        let ParsedEvent { text, name, .. } = *parsed;
        if let Some(attr) = names::generic(name) {
            return Ok(Self::on_each_kind_of_core(parsed, attr, sysfs));
        }
        if let Some((system, tracepoint)) = name.split_once(':') {
            let attr = Attr::new(PmuType::TRACEPOINT, sysfs.tracepoint(system, tracepoint)?);
            return Ok(vec![Self::new(text, attr, None)]);
        }
        let on = |pmu: Pmu, name| Self::new(name, Attr::new(pmu.kind(), 0), Some(pmu));
        let missing = match sysfs.find_pmus(name) {
            Ok(pmus) if parsed.terms.is_some() => {
                let renamed = |pmu: &Pmu| text.replacen(name, pmu.name(), 1);
                return Ok(pmus.iter().map(|pmu| on(pmu.clone(), renamed(pmu))).collect());
            }
            Ok(_) => syntax::error(text, &format!("a PMU needs slashes, as in `{name}//`")),
            Err(error) if parsed.terms.is_some() => error,
            Err(_) => syntax::error(
                text,
                "the event is unknown; try a name such as cpu-clock or cycles, or PMU/TERMS/",
            ),
        };
        let mut specs = Vec::new();
        for pmu in sysfs.pmus() {
            if let Some(alias) = pmu.alias(name) {
                let mut spec = on(pmu, text.to_owned());
                spec.apply_alias(&alias, parsed)?;
                specs.push(spec);
            }
        }
        if specs.is_empty() { Err(missing) } else { Ok(specs) }
    }

    /// A hybrid machine has a PMU for each kind of core, and the attr must say which is meant.
    fn on_each_kind_of_core(parsed: &ParsedEvent<'_>, attr: Attr, sysfs: &Sysfs) -> Vec<Self> {
        let cores = if attr.pmu == PmuType::SOFTWARE { Vec::new() } else { sysfs.core_pmus() };
        if cores.len() < 2 {
            return vec![Self::new(parsed.text, attr, None)];
        }
        let on = |pmu: Pmu| {
            let attr = on_core(&attr, &pmu);
            let terms = parsed.terms.map(|terms| format!(",{terms}")).unwrap_or_default();
            let name = format!("{}/{}{terms}/{}", pmu.name(), parsed.name, parsed.modifiers);
            Self::new(name, attr, Some(pmu))
        };
        cores.into_iter().map(on).collect()
    }

    fn term(&self, name: &str) -> Option<Term> {
        self.pmu().and_then(|pmu| pmu.term(name).cloned()).or_else(|| Term::whole_word(name))
    }

    fn apply_terms(&mut self, parsed: &ParsedEvent<'_>) -> Result<(), Error> {
        let mut terms = syntax::terms(parsed.terms.unwrap_or_default())?;
        // Aliases go first, so that the terms beside them win.
        for (name, _) in terms.clone().into_iter().filter(|(_, value)| value.is_none()) {
            let Some(pmu) = self.pmu().filter(|pmu| pmu.term(name).is_none()) else { continue };
            match (pmu.alias(name), names::generic(name)) {
                (Some(alias), _) => self.apply_alias(&alias, parsed)?,
                (None, Some(generic)) if generic.pmu != PmuType::SOFTWARE => {
                    let Attr { pmu, config, .. } = on_core(&generic, pmu);
                    (self.attr.pmu, self.attr.config) = (pmu, config);
                }
                _ => continue,
            }
            terms.retain(|&term| term != (name, None));
        }
        for (name, value) in terms {
            self.apply_term(name, value, parsed)?;
        }
        Ok(())
    }

    fn apply_alias(&mut self, alias: &str, parsed: &ParsedEvent<'_>) -> Result<(), Error> {
        let given = syntax::terms(parsed.terms.unwrap_or_default())?;
        for (name, value) in syntax::terms(alias)? {
            if value != Some("?") {
                self.apply_term(name, value, parsed)?;
            } else if given.iter().all(|term| term.0 != name) {
                return Err(syntax::error(parsed.text, &format!("the event needs `{name}=`")));
            }
        }
        Ok(())
    }

    fn apply_term(
        &mut self,
        name: &str,
        value: Option<&str>,
        of: &ParsedEvent,
    ) -> Result<(), Error> {
        let needs = |what| syntax::error(of.text, &format!("`{name}` needs {what}"));
        let number = || value.and_then(parse_number).ok_or_else(|| needs("a number of 64 bits"));
        if let Some(driver_term) = name.strip_prefix('@') {
            let value = value.map(|value| format!("={value}")).unwrap_or_default();
            self.driver_terms.push(format!("{driver_term}{value}"));
        } else if name == "name" {
            let text = value.filter(|text| !text.is_empty()).ok_or_else(|| needs("a value"))?;
            text.clone_into(&mut self.name);
        } else if name == "period" || name == "freq" {
            self.attr.sample_period = number()?;
            self.attr.flags.set(AttrFlags::FREQ, name == "freq");
            self.has_rate = true;
            if self.attr.sample_period == 0 {
                return Err(Error::new(ErrorKind::Invalid, format!("{name}=0 gives no samples")));
            }
        } else if let Some(term) = self.term(name) {
            term.set(&mut self.attr, if value.is_some() { number()? } else { 1 })?;
            self.chosen.push(term);
        } else {
            let own = self.pmu().map(Pmu::terms).unwrap_or_default().iter().map(Term::name);
            let owner = self.pmu().map_or(of.name, Pmu::name);
            return Err(unknown_term(owner, name, own.chain(COMMON_TERMS).chain(WORDS)));
        }
        Ok(())
    }
}

/// A generic hardware, cache or raw event, on one PMU alone.
fn on_core(generic: &Attr, core: &Pmu) -> Attr {
    // Before Linux 6.6, Arm's PMUs take no type in the config. They have these two by name.
    let alias = match (generic.pmu, generic.config) {
        (PmuType::HARDWARE, 0) => core.alias("cpu_cycles"),
        (PmuType::HARDWARE, 1) => core.alias("inst_retired"),
        _ => None,
    };
    let number = alias.and_then(|terms| parse_number(terms.strip_prefix("event=")?));
    match (generic.pmu, number) {
        (_, Some(number)) => Attr::new(core.kind(), number),
        (PmuType::RAW, _) => Attr::new(core.kind(), generic.config),
        (kind, _) => Attr::new(kind, generic.config | u64::from(core.kind().0) << 32),
    }
}

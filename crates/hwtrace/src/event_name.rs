//! The parts of an event's name, in perf's syntax.

/// As in `cycles:u`, `cpu_core/cycles/u`, `cpu_atom/cycles:u/` or `cpu/mem-loads,ldlat=30/P`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EventName<'a> {
    pmu: Option<&'a str>,
    event: &'a str,
    terms: &'a str,
    modifiers: &'a str,
}

impl<'a> EventName<'a> {
    pub(crate) fn parse(name: &'a str) -> Self {
        let split = |text: &'a str, at| text.split_once(at).unwrap_or((text, ""));
        let (pmu, (inner, outer)) = match name.split_once('/') {
            Some((pmu, rest)) => (Some(pmu), split(rest, '/')),
            None => (None, (name, "")),
        };
        let (inner, modifiers) = split(inner, ':');
        let (event, terms) = split(inner, ',');
        let modifiers = if outer.is_empty() { modifiers } else { outer.trim_start_matches(':') };
        Self { pmu, event, terms, modifiers }
    }

    /// Whether it has every part that `wanted` spells out.
    pub(crate) fn answers_to(self, wanted: Self) -> bool {
        let fits = |own: &str, wanted: &str| wanted.is_empty() || own == wanted;
        !wanted.event.is_empty()
            && self.event == wanted.event
            && (wanted.pmu.is_none() || self.pmu == wanted.pmu)
            && fits(self.terms, wanted.terms)
            && fits(self.modifiers, wanted.modifiers)
    }

    /// Whether only their PMUs differ. A raw code means something else on each.
    pub(crate) fn is_twin_of(self, other: Self) -> bool {
        self.pmu.zip(other.pmu).is_some_and(|(one, other)| one != other)
            && !(self.event.is_empty() || self.event.contains('='))
            && self == Self { pmu: self.pmu, ..other }
    }
}

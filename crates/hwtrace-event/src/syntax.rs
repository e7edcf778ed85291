//! The grammar of perf's event lists. What the names mean is for `spec` to say.

use hwtrace_abi::{Attr, AttrFlags, SampleType};

use crate::{Error, ErrorKind};

pub(crate) const MAX_PRECISION: u8 = 3;

/// One event as it was written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ParsedEvent<'a> {
    pub(crate) text: &'a str,
    /// What precedes the terms or modifiers. A tracepoint's has a colon in it.
    pub(crate) name: &'a str,
    /// What lies between the slashes.
    pub(crate) terms: Option<&'a str>,
    pub(crate) modifiers: &'a str,
    /// The number of its group, and the modifiers after the closing brace.
    pub(crate) group: Option<(usize, &'a str)>,
}

pub(crate) fn error(text: &str, problem: &str) -> Error {
    Error::new(ErrorKind::Syntax, format!("in `{text}`, {problem}"))
}

pub(crate) fn events(list: &str) -> Result<Vec<ParsedEvent<'_>>, Error> {
    let list = list.trim();
    if list.contains(char::is_control) {
        return Err(error(&list.escape_debug().to_string(), "there is a control character"));
    }
    let (mut events, mut groups) = (Vec::new(), 0);
    for item in split(list)? {
        let Some((members, after)) = item.strip_prefix('{').and_then(|rest| rest.rsplit_once('}'))
        else {
            events.push(event(item, list)?);
            continue;
        };
        let group = Some((groups, after.strip_prefix(':').unwrap_or(after)));
        for member in split(members)? {
            events.push(ParsedEvent { group, ..event(member, list)? });
        }
        groups += 1;
    }
    Ok(events)
}

/// Splits at the commas that lie outside braces, slashes and quotes.
fn split(list: &str) -> Result<Vec<&str>, Error> {
    let (mut in_group, mut in_terms, mut in_quotes) = (false, false, false);
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, character) in list.char_indices() {
        match character {
            '\'' => in_quotes = !in_quotes,
            _ if in_quotes => {}
            '/' => in_terms = !in_terms,
            _ if in_terms => {}
            '{' if in_group => return Err(error(list, "a group lies inside another")),
            '}' if !in_group => return Err(error(list, "a `}` closes no group")),
            '{' | '}' => in_group = !in_group,
            ',' if !in_group => {
                parts.push(list[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    let open = [(in_quotes, '\''), (in_terms, '/'), (in_group, '}')];
    if let Some((_, closer)) = open.into_iter().find(|&(is_open, _)| is_open) {
        return Err(error(list, &format!("a closing `{closer}` is missing")));
    }
    parts.push(list[start..].trim());
    Ok(parts)
}

fn event<'a>(text: &'a str, list: &str) -> Result<ParsedEvent<'a>, Error> {
    let slashed =
        text.split_once('/').and_then(|(name, rest)| Some((name, rest.rsplit_once('/')?)));
    let (name, terms, modifiers) = match (slashed, text.rsplit_once(':')) {
        (Some((name, (terms, after))), _) => {
            (name, Some(terms), after.strip_prefix(':').unwrap_or(after))
        }
        (None, Some((name, after))) if ends_in_modifiers(name, after) => (name, None, after),
        _ => (text, None, ""),
    };
    if name.is_empty() {
        return Err(error(list, "an event has no name"));
    }
    Ok(ParsedEvent { text, name, terms, modifiers, group: None })
}

/// Tells `cycles:u` from the tracepoint `sched:sched_switch`.
fn ends_in_modifiers(name: &str, after: &str) -> bool {
    name.contains(':')
        || crate::names::generic(name).is_some()
        || after.chars().all(|letter| "ukhGHpPS".contains(letter))
}

/// Each term's name, and its value without quotes.
pub(crate) fn terms(text: &str) -> Result<Vec<(&str, Option<&str>)>, Error> {
    let terms = split(text)?.into_iter().filter(|term| !term.is_empty());
    let pairs = terms.map(|term| match term.split_once('=') {
        Some((name, value)) => (name.trim(), Some(value.trim().trim_matches('\''))),
        None => (term, None),
    });
    Ok(pairs.collect())
}

impl ParsedEvent<'_> {
    /// The modifiers of the event and its group.
    pub(crate) fn letters(&self) -> impl Iterator<Item = char> {
        self.modifiers.chars().chain(self.group.unwrap_or_default().1.chars())
    }

    /// Applies the modifiers of the event and its group. Says whether any chose a privilege level.
    pub(crate) fn apply_modifiers(&self, attr: &mut Attr) -> Result<bool, Error> {
        const LEVELS: AttrFlags =
            AttrFlags::EXCLUDE_USER.union(AttrFlags::EXCLUDE_KERNEL).union(AttrFlags::EXCLUDE_HV);
        const SIDES: AttrFlags = AttrFlags::EXCLUDE_GUEST.union(AttrFlags::EXCLUDE_HOST);

        let (mut wanted, mut precision) = (AttrFlags::empty(), 0);
        for letter in self.letters() {
            match letter {
                'u' => wanted |= AttrFlags::EXCLUDE_USER,
                'k' => wanted |= AttrFlags::EXCLUDE_KERNEL,
                'h' => wanted |= AttrFlags::EXCLUDE_HV,
                'G' => wanted |= AttrFlags::EXCLUDE_GUEST,
                'H' => wanted |= AttrFlags::EXCLUDE_HOST,
                'p' if precision < MAX_PRECISION => precision += 1,
                'p' => return Err(error(self.text, "`p` comes more than three times")),
                'P' => {}
                'S' => attr.sample_type |= SampleType::READ,
                _ => {
                    let problem =
                        format!("`{letter}` is none of the modifiers u, k, h, G, H, p, P and S");
                    return Err(error(self.text, &problem));
                }
            }
        }
        // Some PMUs sample precisely only on the host.
        if precision > 0 && !wanted.intersects(SIDES) {
            wanted |= AttrFlags::EXCLUDE_HOST;
        }
        for set in [LEVELS, SIDES].into_iter().filter(|&set| wanted.intersects(set)) {
            attr.flags |= set - wanted;
        }
        attr.precise_ip = precision;
        Ok(wanted.intersects(LEVELS))
    }
}

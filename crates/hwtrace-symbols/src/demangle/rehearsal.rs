//! Bounds the time and the stack that a C++ name takes.
//!
//! cpp_demangle backtracks without limit and cannot be interrupted, so a malformed name of 100
//! bytes can keep it busy for years. A rehearsal makes the same choices, but builds nothing and
//! counts its steps, the stack that the parser would need, and its substitutions.

use super::grammar::{Builtin, GRAMMAR, Grammar, Term};

/// Real names take under a tenth of this.
const STEPS_PER_BYTE: usize = 256;
/// Half of the stack that Rust gives a thread. Every build has this limit, so that all give the same
/// names, though an optimized one takes far less.
const MAX_STACK_KIB: usize = 1024;
/// Each may refer to the one before, and the printer recurses along such a chain with no limit.
const MAX_SUBSTITUTIONS: usize = 1024;

/// Whether a name parses, or `None` if it passes one of the limits.
pub(super) fn rehearse(name: &[u8]) -> Option<bool> {
    let mut rehearsal = Rehearsal {
        grammar: &GRAMMAR,
        steps: STEPS_PER_BYTE.saturating_mul(name.len() + 1),
        stack_kib: 0,
        remembered: Vec::new(),
        is_in_conversion: false,
    };
    let rest = rehearsal.named("mangled", name);
    (rehearsal.steps > 0).then_some(rest.is_some_and(<[u8]>::is_empty))
}

/// What is left of the name, if the part before it fits.
type Rest<'a> = Option<&'a [u8]>;

struct Rehearsal {
    grammar: &'static Grammar,
    /// How many are left. With none, every rule fails.
    steps: usize,
    stack_kib: usize,
    /// For each substitution, whether it can be the whole of a nested name.
    remembered: Vec<bool>,
    is_in_conversion: bool,
}

impl Rehearsal {
    fn spend(&mut self, steps: usize) {
        self.steps = self.steps.saturating_sub(steps);
    }

    fn named<'a>(&mut self, rule: &str, text: &'a [u8]) -> Rest<'a> {
        self.rule(self.grammar.rule(rule), text)
    }

    fn rule<'a>(&mut self, rule: usize, text: &'a [u8]) -> Rest<'a> {
        let frame_kib = self.grammar.frames_kib[rule];
        if self.stack_kib + frame_kib > MAX_STACK_KIB || self.remembered.len() > MAX_SUBSTITUTIONS {
            self.steps = 0;
        }
        self.spend(1);
        if self.steps == 0 {
            return None;
        }
        self.stack_kib += frame_kib;
        let (mut rest, mut is_committed) = (None, false);
        for choice in &self.grammar.rules[rule] {
            rest = Some(text);
            for term in choice {
                let Some(text) = rest else { break };
                is_committed |= matches!(term, Term::Commit);
                rest = self.term(term, text);
            }
            if rest.is_some() || is_committed {
                break;
            }
        }
        self.stack_kib -= frame_kib;
        rest
    }

    fn term<'a>(&mut self, term: &Term, mut text: &'a [u8]) -> Rest<'a> {
        match term {
            Term::Text(texts, firsts) => {
                text.first().filter(|&&byte| byte.is_ascii() && firsts >> byte & 1 != 0)?;
                texts.iter().filter(|it| it[0] == text[0]).find_map(|it| text.strip_prefix(*it))
            }
            Term::Rule(rule) => self.rule(*rule, text),
            Term::Builtin(builtin) => self.builtin(*builtin, text),
            Term::Optional(term) => self.term(term, text).or(Some(text)),
            Term::Repeated(term) => {
                while let Some(rest) = self.term(term, text) {
                    text = rest;
                }
                Some(text)
            }
            Term::Ahead(term, fits) => (self.term(term, text).is_some() == *fits).then_some(text),
            Term::Commit => Some(text),
            Term::Remember => {
                self.remembered.push(false);
                Some(text)
            }
        }
    }

    fn builtin<'a>(&mut self, builtin: Builtin, text: &'a [u8]) -> Rest<'a> {
        let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$');
        match builtin {
            Builtin::Byte => text.get(1..),
            Builtin::Number => self.number(text, 10).map(|(_, rest)| rest),
            Builtin::Sequence => self.number(text, 36).map(|(_, rest)| rest),
            Builtin::Word => Some(self.skip(text, is_in_word)).filter(|it| it.len() < text.len()),
            Builtin::Literal => Some(self.skip(text, |byte| byte != b'E')),
            Builtin::Source | Builtin::Resource => {
                let (length, rest) = self.number(text, 10).filter(|&(length, _)| length > 0)?;
                let (name, rest) = rest.split_at_checked(length)?;
                let is_free = matches!(builtin, Builtin::Resource);
                let fits = |byte| is_free || byte == b'.' || is_in_word(byte);
                self.skip(name, fits).is_empty().then_some(rest)
            }
            Builtin::Reference => self.reference(text).map(|(_, rest)| rest),
            Builtin::Prefix => self.prefix(text),
            Builtin::Conversion => {
                let outer = std::mem::replace(&mut self.is_in_conversion, true);
                let rest = self.named("type", text);
                self.is_in_conversion = outer;
                rest
            }
            Builtin::NoArgs if !text.starts_with(b"I") => Some(text),
            Builtin::NoArgs if !self.is_in_conversion => None,
            // They are the operator's own, unless more follow. The parser looks ahead with a copy
            // of its substitutions.
            Builtin::NoArgs => {
                let count = self.remembered.len();
                self.spend(count);
                let rest = self.named("args", text);
                self.remembered.truncate(count);
                rest.is_none_or(|rest| !rest.starts_with(b"I")).then_some(text)
            }
        }
    }

    fn prefix<'a>(&mut self, mut text: &'a [u8]) -> Rest<'a> {
        // Whether the name may end after the last part, if there was one.
        let mut may_end: Option<bool> = None;
        loop {
            let (is_name, rest) = match (*text.first()?, may_end) {
                (b'E', _) => return may_end?.then_some(text),
                (b'S', _) => {
                    let (is_name, rest) = self.reference(text).unzip();
                    text = rest.or_else(|| self.named("substitution", text))?;
                    may_end = Some(is_name == Some(true));
                    continue;
                }
                (b'T', _) => (false, self.named("parameter", text)?),
                (b'D', _) => match self.named("decltype", text) {
                    Some(rest) => (false, rest),
                    None => (true, self.named("unqualified", text)?),
                },
                (b'I', Some(_)) => (true, self.named("args", text)?),
                (b'F', None) => return None,
                (first, _) => match self.named("unqualified", text)? {
                    // A member whose initializer holds a lambda.
                    [b'M', rest @ ..] => {
                        if may_end.is_some() && !matches!(first, b'0'..=b'9' | b'L' | b'F') {
                            return None;
                        }
                        self.remembered.push(may_end.is_none());
                        (may_end, text) = (Some(may_end.is_none()), rest);
                        continue;
                    }
                    rest => (true, rest),
                },
            };
            if !rest.starts_with(b"E") {
                self.remembered.push(is_name);
            }
            (may_end, text) = (Some(is_name), rest);
        }
    }

    fn reference<'a>(&mut self, text: &'a [u8]) -> Option<(bool, &'a [u8])> {
        let text = text.strip_prefix(b"S")?;
        let (index, rest) = self.number(text, 36).map_or((0, text), |(it, rest)| (it + 1, rest));
        self.remembered.get(index).copied().zip(rest.strip_prefix(b"_"))
    }

    fn number<'a>(&mut self, text: &'a [u8], base: u32) -> Option<(usize, &'a [u8])> {
        let rest = self.skip(text, |it| char::from(it).is_digit(base) && !it.is_ascii_lowercase());
        let digits = &text[..text.len() - rest.len()];
        if matches!(digits, [] | [b'0', _, ..]) {
            return None;
        }
        Some((isize::from_str_radix(str::from_utf8(digits).ok()?, base).ok()? as usize, rest))
    }

    fn skip<'a>(&mut self, text: &'a [u8], fits: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = text.iter().take_while(|&&byte| fits(byte)).count();
        self.spend(length / 8);
        &text[length..]
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PARTS: &str = "1a 1b 2ab i i v c E E E E I I J X L N N Z S_ S0_ S1_ St Sa T_ T0_ P K R F A _ 1 M \
        Dp Dt DT Dv DB Do DO DF DSDAi U Ul Ut u C1 CI1 D0 cv li on B Q H Tn Tp Ts TV Th GV GR fp_ fL0p_ fl \
        sr gs dn nw dl pi pl ng qu cl dt tl il sc so sZ sP sp tr v1 s d .a _Z";

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(8))]

        /// Each name grows from a sound one by edits that keep it sound, so that it gets deep.
        #[test]
        fn it_accepts_what_the_parser_does(edits: [[(u8, u8, u8); 16]; 32]) {
            let parts: Vec<_> = PARTS.split(' ').collect();
            let mut compared = 0;
            let mut sound = vec!["N", "1a", "I", "i", "E", "1b", "E", "DT", "cl", "T_", "E", "E"];
            for &(place, first, count) in edits.as_flattened() {
                let (mut words, place) = (sound.clone(), usize::from(place) % sound.len());
                let new = [first, count, first ^ count].map(|it| parts[usize::from(it) % parts.len()]);
                let replaced = place..place + usize::from(first & 1);
                words.splice(replaced, new[..1 + usize::from(count) % 3].iter().copied());
                let name = format!("_Z{}", words.concat());
                let Some(fits) = rehearse(name.as_bytes()) else { continue };
                match cpp_demangle::Symbol::new(&name) {
                    Err(cpp_demangle::error::Error::TooMuchRecursion) => {}
                    parsed => prop_assert_eq!(fits, parsed.is_ok(), "{}", name),
                }
                compared += 1;
                if fits {
                    sound = words;
                }
            }
            prop_assert!(compared > 0);
        }
    }
}

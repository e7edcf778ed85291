//! Which branches a sample's branch stack holds.

use std::str::FromStr;

use hwtrace_abi::BranchSampleType as Kind;

use crate::Error;

const LEVELS: Kind = Kind::USER.union(Kind::KERNEL).union(Kind::HV);
/// The words that add to each entry or take from it, and choose no branch.
const DETAILS: Kind = Kind::NO_FLAGS
    .union(Kind::NO_CYCLES)
    .union(Kind::TYPE_SAVE)
    .union(Kind::HW_INDEX)
    .union(Kind::PRIV_SAVE)
    .union(Kind::COUNTERS);
const WORDS: [(&str, Kind); 20] = [
    ("any", Kind::ANY),
    ("any_call", Kind::ANY_CALL),
    ("any_ret", Kind::ANY_RETURN),
    ("call", Kind::CALL),
    ("ind_call", Kind::IND_CALL),
    ("ind_jmp", Kind::IND_JUMP),
    ("cond", Kind::COND),
    ("stack", Kind::CALL_STACK),
    ("in_tx", Kind::IN_TX),
    ("no_tx", Kind::NO_TX),
    ("abort_tx", Kind::ABORT_TX),
    ("u", Kind::USER),
    ("k", Kind::KERNEL),
    ("hv", Kind::HV),
    ("no_flags", Kind::NO_FLAGS),
    ("no_cycles", Kind::NO_CYCLES),
    ("save_type", Kind::TYPE_SAVE),
    ("hw_index", Kind::HW_INDEX),
    ("priv", Kind::PRIV_SAVE),
    ("counter", Kind::COUNTERS),
];

/// Which taken branches a sample lists. It parses as the list of perf's `-j`, such as `any_call,u`.
///
/// With no kind of branch it takes any, and with no privilege level those of its event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BranchFilter(pub(crate) Kind);

impl BranchFilter {
    /// All taken branches, as with perf's `-b`.
    pub const ANY: Self = Self(Kind::ANY);
    /// The calls in user space that have not returned.
    pub(crate) const CALL_STACK: Self =
        Self(Kind::USER.union(Kind::CALL_STACK).union(Kind::NO_FLAGS).union(Kind::NO_CYCLES));
}

impl FromStr for BranchFilter {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        let mut kinds = Kind::empty();
        for word in list.split(',') {
            let Some((_, kind)) = WORDS.iter().find(|known| known.0.eq_ignore_ascii_case(word))
            else {
                let known = WORDS.map(|(name, _)| name).join(", ");
                return Err(Error::Options(format!("`{word}` is none of the filters {known}")));
            };
            kinds |= *kind;
        }
        if (LEVELS | DETAILS).contains(kinds) {
            kinds |= Kind::ANY;
        }
        Ok(Self(kinds))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_have_the_kernels_bits() {
        let bits = |list: &str| list.parse::<BranchFilter>().map(|filter| filter.0.bits());
        assert_eq!(bits("any_call,ANY_RET,u").unwrap(), 0x31);
        assert_eq!(bits("cond,ind_jmp,k,save_type").unwrap(), 0x11402);
        assert_eq!(bits("u").unwrap(), 0x9);
        assert!(bits("any,").unwrap_err().to_string().contains("any_call"));
    }
}

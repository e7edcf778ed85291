use std::fmt;
use std::sync::Arc;

use hwtrace::symbols::{self, Types};

/// A member of a type, by name, so that it is the same in every binary and recording.
///
/// It prints as `table.slots[].key`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Field {
    type_name: Arc<str>,
    offset: u64,
    member: Option<Arc<str>>,
    size: Option<u64>,
}

impl Field {
    pub(super) fn new(types: &mut Types<'_>, field: symbols::Field) -> Self {
        let (type_name, member) = (types.name(field.ty()), types.path(field).map(Arc::from));
        Self { type_name, offset: field.offset(), member, size: field.size() }
    }

    /// The outermost type that is known to hold it, with its namespaces.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    /// The way to it from there, such as `slots[].key`. A plain number or pointer has none.
    pub fn member(&self) -> Option<&str> {
        self.member.as_deref()
    }

    /// Where it starts in the type, in the first element of any array.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Its size in bytes. A flexible array has none.
    pub fn size(&self) -> Option<u64> {
        self.size
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.type_name)?;
        self.member.iter().try_for_each(|member| write!(f, ".{member}"))
    }
}

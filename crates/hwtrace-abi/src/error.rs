/// Why some bytes are not the structure that they should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes end before this field does.
    #[error("the field `{0}` is cut off")]
    Cut(&'static str),
    /// A field holds a value that makes the rest unreadable.
    #[error("the field `{field}` has the impossible value {value}")]
    Invalid {
        /// The field's name.
        field: &'static str,
        /// What it holds.
        value: u64,
    },
    /// A list is longer than its reader allows, which is far longer than any real one.
    #[error("it lists more than the limit of {limit} {items}")]
    TooMany {
        /// What it lists.
        items: &'static str,
        /// The most that are allowed.
        limit: usize,
    },
    /// A record to be encoded has this many bytes, and its header cannot say so.
    #[error("a record of {0} bytes is longer than the format's limit of 65535")]
    TooLong(usize),
    /// A record to be encoded does not have the layout that this field of the attr gives it.
    #[error("the record does not match the attr's `{0}`")]
    Mismatch(&'static str),
}

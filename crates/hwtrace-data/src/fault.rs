/// Why compressed bytes did not give all that went into them.
#[derive(Debug)]
pub(crate) enum Fault {
    Cut,
    Damaged(String),
}

use std::path::PathBuf;

use crate::{Binary, BuildId, Error, ErrorKind, error::Cause};

/// Tries candidates until one fits, and remembers the most telling reason why others did not.
#[derive(Default)]
pub(super) struct Search {
    found: Option<Binary>,
    failure: Option<Error>,
}

impl Search {
    /// Opens each candidate in turn, unless the binary has been found.
    pub(super) fn try_each<T>(
        &mut self,
        candidates: impl IntoIterator<Item = T>,
        open: impl Fn(T) -> Result<Binary, Error>,
    ) {
        let mut candidates = candidates.into_iter();
        while self.found.is_none()
            && let Some(candidate) = candidates.next()
        {
            match open(candidate) {
                Ok(binary) => self.found = Some(binary),
                Err(error) if interest(&error) > self.failure.as_ref().map_or(0, interest) => {
                    self.failure = Some(error);
                }
                Err(_) => {}
            }
        }
    }

    pub(super) fn finish(
        self,
        sought: impl Into<PathBuf>,
        build_id: Option<BuildId>,
        advice: &'static str,
    ) -> Result<Binary, Error> {
        let not_found = || Error::from(Cause::Exhausted { build_id, advice }).in_file(sought);
        self.found.ok_or_else(|| self.failure.unwrap_or_else(not_found))
    }
}

/// How near a failure came to being the right file.
fn interest(error: &Error) -> u8 {
    match error.kind() {
        ErrorKind::NotFound => 0,
        ErrorKind::Unreadable | ErrorKind::Malformed => 1,
        ErrorKind::WrongBuildId | ErrorKind::Unverified | ErrorKind::WrongArch => 2,
        ErrorKind::HiddenAddresses | ErrorKind::FeatureOff => 3,
    }
}

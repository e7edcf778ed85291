use std::sync::{Arc, Mutex, PoisonError};

use crate::Error;

/// A program may lack thousands of `.dwo` files, all for one reason.
const MAX_OF_A_KIND: usize = 3;

/// The parts of a binary that proved unusable when they were first needed. Clones share the list.
#[derive(Clone, Default)]
pub(crate) struct Warnings(Arc<Mutex<Vec<Error>>>);

impl Warnings {
    pub(crate) fn add(&self, warning: impl Into<Error>) {
        let warning = warning.into();
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let alike = || all.iter().filter(|it| it.kind() == warning.kind());
        if alike().count() < MAX_OF_A_KIND
            && alike().all(|it| it.to_string() != warning.to_string())
        {
            all.push(warning);
        }
    }

    pub(crate) fn to_vec(&self) -> Vec<Error> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

use std::sync::atomic::{AtomicU32, Ordering};

/// How far a [`Query`](crate::Query) has come, for another thread to read and show.
///
/// ```
/// # let bytes = hwtrace_testkit::demo().bytes();
/// let recording = hwtrace::Recording::from_bytes(&bytes)?;
/// let progress = hwtrace::Progress::new();
/// let query = recording.query().progress(&progress);
/// assert_eq!(progress.fraction(), None);
/// query.rows().take(200).for_each(drop);
/// assert!(progress.fraction().is_some_and(|part| 0.0 < part && part < 1.0));
/// # Ok::<(), hwtrace::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Progress {
    /// The bits of an `f32`, which is 0 until something is known.
    fraction: AtomicU32,
}

impl Progress {
    /// No progress yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// An estimate from 0 to 1, which starts again with each pass over the rows.
    ///
    /// There is none while rows that have no times are read in order.
    pub fn fraction(&self) -> Option<f32> {
        Some(f32::from_bits(self.fraction.load(Ordering::Relaxed))).filter(|&part| part > 0.0)
    }

    pub(crate) fn set(&self, done: u64, total: u64) {
        if done <= total {
            self.fraction.store((done as f32 / total as f32).to_bits(), Ordering::Relaxed);
        }
    }
}

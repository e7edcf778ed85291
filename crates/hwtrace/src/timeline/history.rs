use hwtrace_time::Time;

/// A stretch of time, with both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Period {
    first: Time,
    last: Time,
}

impl Period {
    pub(crate) const ALWAYS: Self = Self { first: Time::MIN, last: Time::MAX };
    pub(crate) const NEVER: Self = Self { first: Time::MAX, last: Time::MIN };
    pub(crate) const AT_THE_END: Self = Self { first: Time::MAX, last: Time::MAX };
    pub(crate) const BEFORE_THE_END: Self = Self { first: Time::MIN, last: Time(u64::MAX - 1) };

    pub(crate) fn first(self) -> Time {
        self.first
    }

    pub(crate) fn last(self) -> Time {
        self.last
    }

    pub(crate) fn within(self, other: Self) -> Self {
        Self { first: self.first.max(other.first), last: self.last.min(other.last) }
    }

    #[inline]
    pub(crate) fn contains(self, time: Time) -> bool {
        self.first <= time && time <= self.last
    }
}

/// The values that something has had, in time order.
#[derive(Clone, Debug)]
pub(crate) struct History<T>(Vec<(Time, T)>);

impl<T> Default for History<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy + PartialEq> History<T> {
    /// Sets the value from `time`, which is no earlier than any before it.
    pub(crate) fn set(&mut self, time: Time, value: T) {
        match self.0.last_mut() {
            Some(last) if last.1 == value => {}
            Some(last) if last.0 == time => last.1 = value,
            // Most threads and processes change once or twice, and there may be millions.
            None => self.0 = vec![(time, value)],
            _ => self.0.push((time, value)),
        }
    }

    pub(crate) fn latest(&self) -> Option<T> {
        self.0.last().map(|&(_, value)| value)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = T> {
        self.0.iter().map(|&(_, value)| value)
    }

    /// The value at `time`. `valid` shrinks to the part of it for which the answer is the same.
    pub(crate) fn at(&self, time: Time, valid: &mut Period) -> Option<T> {
        latest_by(&self.0, |&(since, _)| since, time, valid).map(|&(_, value)| value)
    }
}

/// The last of some sorted entries to have begun by `time`. `valid` shrinks as in [`History::at`].
pub(crate) fn latest_by<'a, T>(
    entries: &'a [T],
    since: impl Fn(&T) -> Time,
    time: Time,
    valid: &mut Period,
) -> Option<&'a T> {
    let next = entries.partition_point(|entry| since(entry) <= time);
    if let Some(change) = entries.get(next) {
        valid.last = valid.last.min(Time(since(change).0 - 1));
    }
    entries[..next].last().inspect(|entry| valid.first = valid.first.max(since(entry)))
}

use std::collections::BTreeMap;
use std::ops::Range;

/// A set of addresses, as the ends of disjoint ranges by their starts.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn overlaps(&self, range: &Range<u64>) -> bool {
        self.0.range(..range.end).next_back().is_some_and(|(_, &end)| end > range.start)
    }

    pub(crate) fn remove(&mut self, range: Range<u64>) {
        self.take(range);
    }

    /// Adds a range, and returns the parts of it that are new.
    pub(crate) fn insert(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        let mut new = self.take(range.clone());
        new.retain(|part| !part.is_empty());
        self.0.insert(range.start, range.end);
        new
    }

    /// Removes a range, and returns what lay between the removed parts.
    fn take(&mut self, range: Range<u64>) -> Vec<Range<u64>> {
        let (mut between, mut limit) = (Vec::new(), range.end);
        while let Some((&start, &end)) = self.0.range(..limit).next_back()
            && end > range.start
            && limit > range.start
        {
            self.0.remove(&start);
            if start < range.start {
                self.0.insert(start, range.start);
            }
            if end > range.end {
                self.0.insert(range.end, end);
            }
            between.push(end..limit);
            limit = start;
        }
        between.push(range.start..limit);
        between
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::Ranges;

    proptest! {
        #[test]
        fn it_agrees_with_a_set(steps in prop::collection::vec((0..40u64, 1..12u64, any::<bool>()), 0..30)) {
            let (mut ranges, mut model) = (Ranges::default(), BTreeSet::new());
            for (start, length, adds) in steps {
                let range = start..start + length;
                prop_assert_eq!(ranges.overlaps(&range), model.range(range.clone()).next().is_some());
                if adds {
                    let new = BTreeSet::from_iter(ranges.insert(range.clone()).into_iter().flatten());
                    prop_assert_eq!(new, range.filter(|&it| model.insert(it)).collect());
                } else {
                    ranges.remove(range.clone());
                    model.retain(|it| !range.contains(it));
                }
            }
        }
    }
}

//! Sets of lanes. A lane is one numbered unit of a resource.
//!
//! Holders get particular lanes, and not just a count, so that a nested run can share its ancestor's.
//! Counting the union of all holders' lanes then never counts a unit twice, and never frees one that either
//! of them still uses.

use serde::{Deserialize, Serialize};

/// A set of lanes. It is kept as ordered, disjoint `[start, end)` ranges, because `memory` has billions of
/// units.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct LaneSet(Vec<(u64, u64)>);

impl LaneSet {
    pub(crate) fn everything() -> Self {
        Self(vec![(0, u64::MAX)])
    }

    pub(crate) fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut ranges: Vec<(u64, u64)> = sets.into_iter().flat_map(|set| set.0.iter().copied()).collect();
        ranges.sort_unstable();
        // Each range that touches or overlaps the one before is merged into it.
        ranges.dedup_by(|next, merged| {
            let touches = next.0 <= merged.1;
            if touches {
                merged.1 = merged.1.max(next.1);
            }
            touches
        });
        Self(ranges)
    }

    /// Returns the lanes of `self` that are not in `other`.
    pub(crate) fn without(&self, other: &Self) -> Self {
        let mut remaining = Vec::new();
        for &(mut start, end) in &self.0 {
            for &(cut_start, cut_end) in &other.0 {
                if cut_start < end && cut_end > start {
                    if cut_start > start {
                        remaining.push((start, cut_start));
                    }
                    start = cut_end;
                }
            }
            if start < end {
                remaining.push((start, end));
            }
        }
        Self(remaining)
    }

    /// Returns the lowest `count` lanes, or all of them if there are fewer.
    pub(crate) fn lowest(&self, mut count: u64) -> Self {
        let mut lowest = Vec::new();
        for &(start, end) in &self.0 {
            let length = count.min(end.saturating_sub(start));
            if length == 0 {
                break;
            }
            lowest.push((start, start + length));
            count -= length;
        }
        Self(lowest)
    }

    pub(crate) fn intersection(&self, other: &Self) -> Self {
        other.without(&other.without(self))
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.without(other) != *self
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.iter().fold(0, |sum, &(start, end)| sum.saturating_add(end.saturating_sub(start)))
    }

    pub(crate) fn first(&self) -> Option<u64> {
        self.0.first().map(|&(start, _)| start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_free_lanes_fill_the_gaps() {
        let used = LaneSet::union([&LaneSet(vec![(4, 6)]), &LaneSet(vec![(0, 1), (2, 5)])]);
        assert_eq!(used, LaneSet(vec![(0, 1), (2, 6)]));
        assert_eq!(used.count(), 5);
        assert_eq!(LaneSet::everything().without(&used).lowest(3), LaneSet(vec![(1, 2), (6, 8)]));
        assert_eq!(used.intersection(&LaneSet(vec![(1, 3), (5, 9)])), LaneSet(vec![(2, 3), (5, 6)]));
        assert!(used.overlaps(&LaneSet(vec![(5, 9)])));
        assert!(!used.overlaps(&LaneSet(vec![(1, 2)])));
    }
}

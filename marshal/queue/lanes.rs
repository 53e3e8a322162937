use serde::{Deserialize, Serialize};

/// A set of a resource's units, by number. A borrower's overlap its lender's, so that counting
/// the union never counts a unit twice and never frees one that either still uses.
///
/// Kept as ordered, disjoint `[start, end)` pairs, since `memory` has billions of units.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lanes(Vec<(u64, u64)>);

impl Lanes {
    pub(super) fn everything() -> Self {
        Self(vec![(0, u64::MAX)])
    }

    pub(super) fn union<'a>(sets: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut ranges: Vec<(u64, u64)> = sets.into_iter().flat_map(|set| set.0.iter().copied()).collect();
        ranges.sort_unstable();
        ranges.dedup_by(|next, merged| {
            let touches = next.0 <= merged.1;
            if touches {
                merged.1 = merged.1.max(next.1);
            }
            touches
        });
        Self(ranges)
    }

    pub(super) fn without(&self, other: &Self) -> Self {
        let mut left = Vec::new();
        for &(mut start, end) in &self.0 {
            for &(cut_start, cut_end) in &other.0 {
                if cut_start < end && cut_end > start {
                    left.extend((cut_start > start).then_some((start, cut_start)));
                    start = cut_end;
                }
            }
            left.extend((start < end).then_some((start, end)));
        }
        Self(left)
    }

    /// The lowest `count` lanes, or all of them if there are fewer.
    pub(super) fn lowest(&self, mut count: u64) -> Self {
        let taken = self.0.iter().map_while(|&(start, end)| {
            let length = count.min(end.saturating_sub(start));
            count -= length;
            (length > 0).then_some((start, start + length))
        });
        Self(taken.collect())
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.without(other) != *self
    }

    pub(super) fn count(&self) -> u64 {
        self.0.iter().fold(0, |sum, &(start, end)| sum.saturating_add(end.saturating_sub(start)))
    }

    pub(super) fn first(&self) -> Option<u64> {
        self.0.first().map(|&(start, _)| start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_free_lanes_fill_the_gaps() {
        let used = Lanes::union([&Lanes(vec![(4, 6)]), &Lanes(vec![(0, 1), (2, 5)])]);
        assert_eq!(used, Lanes(vec![(0, 1), (2, 6)]));
        assert_eq!(used.count(), 5);
        assert_eq!(Lanes::everything().without(&used).lowest(3), Lanes(vec![(1, 2), (6, 8)]));
        assert!(used.overlaps(&Lanes(vec![(5, 9)])));
        assert!(!used.overlaps(&Lanes(vec![(1, 2)])));
    }
}

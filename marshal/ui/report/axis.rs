//! A time axis on which long idle stretches take almost no room.

/// All the gaps together take no more of the width than this.
const GAPS_SHARE: f64 = 0.2;
const WIDEST_GAP: f64 = 0.015;
/// An idle stretch is folded when it is longer than this share of all the busy time.
const FOLDED_ABOVE: f64 = 0.05;

/// Milliseconds since 1970.
pub(super) type Span = (i64, i64);

pub(super) struct Axis {
    /// Each stretch that is drawn to scale, and where it starts.
    stretches: Vec<(Span, f64)>,
    share_per_ms: f64,
}

impl Axis {
    pub(super) fn over(spans: Vec<Span>) -> Self {
        let busy = merged(spans, 0);
        let longest_kept = (total(&busy) * FOLDED_ABOVE) as i64;
        let kept = merged(busy, longest_kept.max(1000));
        let gaps = kept.len().saturating_sub(1) as f64;
        let gap = (GAPS_SHARE / gaps).min(WIDEST_GAP);
        let share_per_ms = (1.0 - gap * gaps) / total(&kept).max(1.0);
        let mut next = 0.0;
        let place = |span: Span| {
            let start = next;
            next += total(&[span]) * share_per_ms + gap;
            (span, start)
        };
        Self { stretches: kept.into_iter().map(place).collect(), share_per_ms }
    }

    /// From 0 to 1.
    pub(super) fn place(&self, moment: i64) -> f64 {
        let index = self.stretches.partition_point(|((start, _), _)| *start <= moment).saturating_sub(1);
        let along = |&((start, end), left): &(Span, f64)| {
            left + total(&[(start, moment.clamp(start, end))]) * self.share_per_ms
        };
        self.stretches.get(index).map_or(0.0, along)
    }

    pub(super) fn moment(&self, place: f64) -> i64 {
        let index = self.stretches.partition_point(|(_, left)| *left <= place).saturating_sub(1);
        let along = |&((start, end), left): &(Span, f64)| {
            start.saturating_add(((place - left) / self.share_per_ms) as i64).min(end)
        };
        self.stretches.get(index).map_or(0, along)
    }

    /// Where each folded stretch begins and ends.
    pub(super) fn gaps(&self) -> impl Iterator<Item = (f64, f64)> {
        self.stretches.windows(2).map(|pair| (self.place(pair[0].0.1), pair[1].1))
    }
}

fn merged(mut spans: Vec<Span>, slack: i64) -> Vec<Span> {
    spans.sort_unstable();
    spans.dedup_by(|next, earlier| {
        let joins = next.0 <= earlier.1.saturating_add(slack);
        if joins {
            earlier.1 = earlier.1.max(next.1);
        }
        joins
    });
    spans
}

fn total(spans: &[Span]) -> f64 {
    spans.iter().map(|&(start, end)| end as f64 - start as f64).sum()
}

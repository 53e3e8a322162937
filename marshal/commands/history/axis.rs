//! The report's time axis, on which long idle stretches take almost no room.

/// All the gaps together take no more of the width than this.
const MAX_SHARE_OF_ALL_GAPS: f64 = 0.2;
const MAX_SHARE_OF_ONE_GAP: f64 = 0.015;
/// An idle stretch is folded when it is longer than this share of all the busy time.
const FOLDED_ABOVE: f64 = 0.05;

/// A start and an end, in milliseconds since 1970.
pub(super) type Span = (i64, i64);

/// A mapping between times and positions. A position is a share of the width, from 0 to 1.
pub(super) struct Axis {
    /// Each stretch of time that is drawn to scale, and the position at which it starts.
    stretches: Vec<(Span, f64)>,
    share_per_ms: f64,
}

impl Axis {
    pub(super) fn covering(spans: Vec<Span>) -> Self {
        let busy = merged(spans, 0);
        let max_idle_to_scale = (total_ms(&busy) * FOLDED_ABOVE) as i64;
        let to_scale = merged(busy, max_idle_to_scale.max(1000));
        let gaps = to_scale.len().saturating_sub(1) as f64;
        let gap = (MAX_SHARE_OF_ALL_GAPS / gaps).min(MAX_SHARE_OF_ONE_GAP);
        let share_per_ms = (1.0 - gap * gaps) / total_ms(&to_scale).max(1.0);
        let mut next = 0.0;
        let lay_out = |span: Span| {
            let start = next;
            next += total_ms(&[span]) * share_per_ms + gap;
            (span, start)
        };
        Self { stretches: to_scale.into_iter().map(lay_out).collect(), share_per_ms }
    }

    /// Returns the position of a time.
    pub(super) fn position(&self, moment: i64) -> f64 {
        let index = self.stretches.partition_point(|((start, _), _)| *start <= moment).saturating_sub(1);
        let within_stretch = |&((start, end), left): &(Span, f64)| {
            left + total_ms(&[(start, moment.clamp(start, end))]) * self.share_per_ms
        };
        self.stretches.get(index).map_or(0.0, within_stretch)
    }

    /// Returns the time at a position.
    pub(super) fn moment(&self, position: f64) -> i64 {
        let index = self.stretches.partition_point(|(_, left)| *left <= position).saturating_sub(1);
        let within_stretch = |&((start, end), left): &(Span, f64)| {
            start.saturating_add(((position - left) / self.share_per_ms) as i64).min(end)
        };
        self.stretches.get(index).map_or(0, within_stretch)
    }

    /// Returns the positions at which each folded stretch begins and ends.
    pub(super) fn gaps(&self) -> impl Iterator<Item = (f64, f64)> {
        self.stretches.windows(2).map(|pair| (self.position(pair[0].0.1), pair[1].1))
    }
}

/// Joins the spans that overlap, or that are at most `slack` milliseconds apart.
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

fn total_ms(spans: &[Span]) -> f64 {
    spans.iter().map(|&(start, end)| end as f64 - start as f64).sum()
}

//! Corrects a budget's windows once a job's actual cost is known.

use super::{Amount, Window};

/// The result of replacing an estimate with the actual cost.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Reconciled {
    /// The corrected windows.
    pub windows: Vec<Window>,
    /// How far off the estimate was, as a fraction of the estimate.
    pub drift: f64,
    /// Whether the drift is large enough to deserve a warning.
    pub beyond_tolerance: bool,
}

/// Adds `actual - estimated` to every window, never going below zero, and measures the drift.
///
/// An estimate of zero that cost anything has drift 1 and is always beyond tolerance.
///
/// ```
/// use marshal::pick::{Window, reconcile};
///
/// let week = Window::new("week", 100.into(), 10.into(), 604_800);
/// let after = reconcile(&[week], 4.into(), 7.into(), 0.5);
///
/// assert_eq!(after.windows[0].spent, 13.into());
/// assert_eq!((after.drift, after.beyond_tolerance), (0.75, true));
/// ```
pub fn reconcile(windows: &[Window], estimated: Amount, actual: Amount, tolerance: f64) -> Reconciled {
    let correct =
        |window: &Window| Window { spent: corrected(window.spent, estimated, actual), ..window.clone() };
    let (drift, beyond_tolerance) = match (estimated.millionths(), actual.millionths()) {
        (0, 0) => (0.0, false),
        (0, _) => (1.0, true),
        (estimated, actual) => {
            let drift = actual.abs_diff(estimated) as f64 / estimated as f64;
            (drift, drift > tolerance)
        }
    };
    Reconciled { windows: windows.iter().map(correct).collect(), drift, beyond_tolerance }
}

/// Returns what has been spent once `actual` has replaced `estimated`.
pub(crate) fn corrected(spent: Amount, estimated: Amount, actual: Amount) -> Amount {
    spent.saturating_add(actual).saturating_sub(estimated)
}

//! Finds the time of a build script's run in what it made.
//!
//! No tracer sees a program read the clock, as a C compiler does for `__DATE__` and `__TIME__`.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

/// The time of day as nearly every program writes it, the date as C does, and the date as ISO 8601 does.
const FORMATS: [&str; 3] = ["%H:%M:", "%b %e %Y", "%Y-%m-%d"];

/// The ways to write each minute of a run, in UTC and in local time.
pub(super) struct Timestamps(BTreeSet<String>);

impl Timestamps {
    pub(super) fn between(began: Timestamp, ended: Timestamp, local: &TimeZone) -> Self {
        let minutes = began.series(Span::new().minutes(1)).take_while(|minute| *minute < ended);
        let mut texts = BTreeSet::new();
        for minute in minutes.chain([ended]) {
            for zone in [&TimeZone::UTC, local] {
                texts.extend(FORMATS.map(|format| zone.to_datetime(minute).strftime(format).to_string()));
            }
        }
        Self(texts)
    }

    pub(super) fn appear_in(&self, bytes: &[u8]) -> bool {
        self.0.iter().any(|text| memchr::memmem::find(bytes, text.as_bytes()).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_minute_of_the_run_is_found_in_either_zone_and_no_other_time_is() {
        let [began, ended] =
            ["2025-03-04T22:58:50Z", "2025-03-04T23:00:05Z"].map(|text| text.parse().unwrap());
        let timestamps = Timestamps::between(began, ended, &TimeZone::fixed(jiff::tz::offset(1)));
        for text in ["at 22:58:51", "22:59:00", "00:00:05", "Mar  4 2025", "Mar  5 2025", "2025-03-05"] {
            assert!(timestamps.appear_in(text.as_bytes()), "{text}");
        }
        for text in ["22:57:59", "23:01:00", "Mar  3 2025", "2025-03-06", ""] {
            assert!(!timestamps.appear_in(text.as_bytes()), "{text}");
        }
    }
}

//! Single values, read the same way from a file and from the command line.

use std::time::Duration;

use bytesize::ByteSize;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, ZonedDateTime, civil};

use crate::model::Window;
use crate::pick::Amount;

const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

/// How much of a resource is wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quantity {
    Number(Amount),
    Bytes(u64),
    All,
    /// The peak that past runs have shown.
    Learned,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DeclaredCapacity {
    Count(u64),
    Bytes(u64),
    /// The CPUs over `divisor`, and at least 1.
    Cpus {
        divisor: u64,
    },
    /// A quarter of the CPUs, and at least 2. Of `build`, only busy holders count.
    Auto,
    MostOfMemory,
}

pub(crate) fn amount(text: &str) -> Result<Amount, String> {
    text.parse().map_err(|error: crate::pick::AmountError| error.to_string())
}

pub(crate) fn count<T: std::str::FromStr + Default + PartialEq>(text: &str) -> Result<T, String> {
    let count = text.parse().ok().filter(|count| *count != T::default());
    count.ok_or_else(|| format!("`{text}` is not a whole number of at least 1, or is too large"))
}

pub(super) fn priority(text: &str) -> Result<i32, String> {
    text.parse().map_err(|_| "write a whole number, such as 5 or -1".to_owned())
}

pub(crate) fn quantity(text: &str) -> Result<Quantity, String> {
    match text {
        "all" => Ok(Quantity::All),
        "auto" => Ok(Quantity::Learned),
        _ if is_size(text) => size(text).map(Quantity::Bytes),
        _ => amount(text).map(Quantity::Number),
    }
}

pub(crate) fn capacity(text: &str) -> Result<DeclaredCapacity, String> {
    let read = match text.split_once('/').map_or((text, "1"), |(left, right)| (left.trim(), right.trim())) {
        _ if text == "auto" => Ok(DeclaredCapacity::Auto),
        ("cpus", divisor) => count(divisor).map(|divisor| DeclaredCapacity::Cpus { divisor }),
        _ if is_size(text) => size(text).map(DeclaredCapacity::Bytes),
        _ => count(text).map(DeclaredCapacity::Count),
    };
    read.map_err(|_| {
        format!("`{text}` is not a count of at least 1, a size such as \"16GiB\", \"cpus\", \"cpus/4\" or \"auto\"")
    })
}

fn is_size(text: &str) -> bool {
    text.starts_with(|sign: char| sign.is_ascii_digit())
        && text.ends_with(|sign: char| sign.is_ascii_alphabetic())
}

pub(super) fn size(text: &str) -> Result<u64, String> {
    let bytes =
        text.parse::<ByteSize>().ok().map(|size| size.as_u64()).filter(|bytes| (1..1 << 62).contains(bytes));
    bytes.filter(|_| is_size(text)).ok_or_else(|| format!("`{text}` is not a size such as \"4GiB\""))
}

/// A length of time with its unit.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    if text.parse::<f64>().is_ok() {
        return Err(format!("`{text}` has no unit; write it as in \"{text}s\", \"{text}m\" or \"{text}h\""));
    }
    let span: Span = text
        .parse()
        .map_err(|_| format!("`{text}` is not a length of time such as \"90s\", \"5h\" or \"7d\""))?;
    let length = (span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .map_err(|_| "months and years vary in length; count in days, as in \"30d\"".to_owned())?;
    within_reason(Duration::try_from(length).ok())
}

/// A length of time as [`duration`] reads it: "5h", "7d", "1m30s".
pub(crate) fn written(length: Duration) -> String {
    let mut left = length.as_millis();
    let part = |(unit, size): (&str, u128)| {
        let count = left / size;
        left %= size;
        (count > 0).then(|| format!("{count}{unit}"))
    };
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)]
        .into_iter()
        .filter_map(part)
        .collect()
}

/// As [`duration`], with a bare number meaning minutes.
pub(crate) fn minutes_or_duration(text: &str) -> Result<Duration, String> {
    match text.parse::<f64>() {
        Ok(minutes) => within_reason(Duration::try_from_secs_f64(minutes * 60.0).ok()),
        Err(_) => duration(text),
    }
}

pub(crate) fn positive_minutes_or_duration(text: &str) -> Result<Duration, String> {
    minutes_or_duration(text).and_then(longer_than_zero)
}

pub(super) fn longer_than_zero(length: Duration) -> Result<Duration, String> {
    if length.as_millis() == 0 { Err("it must be longer than zero".to_owned()) } else { Ok(length) }
}

fn within_reason(length: Option<Duration>) -> Result<Duration, String> {
    length
        .filter(|length| *length <= LONGEST)
        .ok_or_else(|| "a length of time is from zero to 100 years".to_owned())
}

/// The window, kept to the date and time in `text`.
pub(super) fn anchored(window: Window, text: &str) -> Result<Window, String> {
    if text.contains('[') {
        let zoned: ZonedDateTime =
            text.parse().map_err(|cause| format!("`{text}` is no time in a known zone: {cause}"))?;
        return Ok(window.anchored(zoned.timestamp()));
    }
    if let Ok(anchor) = text.parse::<Timestamp>() {
        return Ok(window.anchored(anchor));
    }
    let local = text.parse::<civil::DateTime>().and_then(|time| machine_zone().to_timestamp(time));
    let anchor =
        local.map_err(|_| format!("`{text}` is not a date and time such as 2026-01-05T09:00:00Z"))?;
    Ok(Window { is_local: true, ..window.anchored(anchor) })
}

/// `TZ` is left out, since it differs between callers who share a budget.
fn machine_zone() -> TimeZone {
    let rules = std::fs::read("/etc/localtime").unwrap_or_default();
    TimeZone::tzif("local", &rules).unwrap_or(TimeZone::UTC)
}

/// The error does not quote the text, which may be a variable's value.
pub(crate) fn port(text: &str) -> Result<u16, String> {
    count(text.trim()).map_err(|_| "a port is a whole number from 1 to 65535".to_owned())
}

//! Parsers for single values, which are written the same way in a file and on the command line.
//! Each error is a phrase that the caller puts after the name of the key or the flag.

use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, ZonedDateTime, civil};

use crate::pick::{Amount, AmountError};

const MAX_DURATION: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

/// How much of a resource a need asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quantity {
    Number(Amount),
    Bytes(u64),
    All,
    /// The peak memory of the step's past runs, which is written `"auto"`.
    Learned,
}

/// A capacity as it is written, before this machine's CPUs and memory are taken into account.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum DeclaredCapacity {
    Count(u64),
    Bytes(u64),
    /// The number of CPUs divided by `divisor`, and at least 1.
    Cpus {
        divisor: u64,
    },
    /// A quarter of the CPUs, and at least 2. On `build`, only busy holders count toward it.
    Auto,
    /// The built-in capacity of `memory`, which is a share of the machine's.
    MostOfMemory,
}

/// The date and time that a budget's windows are aligned to.
#[derive(Debug, Clone, Copy)]
pub(super) struct Anchor {
    pub(super) time: Timestamp,
    /// Whether the time was written with no offset or zone, and so was read in the machine's zone.
    pub(super) is_local: bool,
}

pub(super) fn flag(text: &str) -> Result<bool, String> {
    text.parse().map_err(|_| "write true or false".to_owned())
}

pub(crate) fn amount(text: &str) -> Result<Amount, String> {
    text.parse().map_err(|error: AmountError| error.to_string())
}

/// Parses a whole number of at least 1 into the unsigned type `T`.
pub(crate) fn count<T: FromStr + Default + PartialEq>(text: &str) -> Result<T, String> {
    match text.parse() {
        Ok(count) if count != T::default() => Ok(count),
        _ => Err(format!("`{text}` is not a whole number of at least 1, or is too large")),
    }
}

pub(super) fn priority(text: &str) -> Result<i32, String> {
    text.parse().map_err(|_| "write a whole number, such as 5 or -1".to_owned())
}

pub(crate) fn quantity(text: &str) -> Result<Quantity, String> {
    match text {
        "all" => Ok(Quantity::All),
        "auto" => Ok(Quantity::Learned),
        _ if looks_like_size(text) => size(text).map(Quantity::Bytes),
        _ => amount(text).map(Quantity::Number),
    }
}

pub(crate) fn capacity(text: &str) -> Result<DeclaredCapacity, String> {
    let (dividend, divisor) = match text.split_once('/') {
        Some((dividend, divisor)) => (dividend.trim(), divisor.trim()),
        None => (text, "1"),
    };
    let capacity = if text == "auto" {
        Ok(DeclaredCapacity::Auto)
    } else if dividend == "cpus" {
        count(divisor).map(|divisor| DeclaredCapacity::Cpus { divisor })
    } else if looks_like_size(text) {
        size(text).map(DeclaredCapacity::Bytes)
    } else {
        count(text).map(DeclaredCapacity::Count)
    };
    capacity.map_err(|_| {
        format!("`{text}` is not a count of at least 1, a size such as \"16GiB\", \"cpus\", \"cpus/4\" or \"auto\"")
    })
}

/// Returns whether `text` starts with a number and ends with a unit.
fn looks_like_size(text: &str) -> bool {
    text.starts_with(|character: char| character.is_ascii_digit())
        && text.ends_with(|character: char| character.is_ascii_alphabetic())
}

/// Parses a number of bytes, which must have a unit.
pub(crate) fn size(text: &str) -> Result<u64, String> {
    match text.parse() {
        Ok(ByteSize(bytes)) if looks_like_size(text) && (1..1 << 62).contains(&bytes) => Ok(bytes),
        _ => Err(format!("`{text}` is not a size such as \"4GiB\"")),
    }
}

/// Parses a length of time, which must have a unit.
pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    if text.parse::<f64>().is_ok() {
        return Err(format!("`{text}` has no unit; write it as in \"{text}s\", \"{text}m\" or \"{text}h\""));
    }
    let span: Span = text
        .parse()
        .map_err(|_| format!("`{text}` is not a length of time such as \"90s\", \"5h\" or \"7d\""))?;
    let length = span
        .to_duration(SpanRelativeTo::days_are_24_hours())
        .map_err(|_| "months and years vary in length; count in days, as in \"30d\"".to_owned())?;
    check_duration_range(Duration::try_from(length).ok())
}

/// Formats a length of time in a form that [`duration`] parses, such as "5h", "7d" or "1m30s".
pub(crate) fn format_duration(length: Duration) -> String {
    let mut text = String::new();
    let mut millis_left = length.as_millis();
    for (unit, unit_millis) in [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)] {
        let count = millis_left / unit_millis;
        millis_left %= unit_millis;
        if count > 0 {
            text += &format!("{count}{unit}");
        }
    }
    text
}

/// Parses a length of time as [`duration`] does, except that a bare number means minutes.
pub(crate) fn minutes_or_duration(text: &str) -> Result<Duration, String> {
    match text.parse::<f64>() {
        Ok(minutes) => check_duration_range(Duration::try_from_secs_f64(minutes * 60.0).ok()),
        Err(_) => duration(text),
    }
}

pub(crate) fn positive_minutes_or_duration(text: &str) -> Result<Duration, String> {
    minutes_or_duration(text).and_then(longer_than_zero)
}

/// Refuses a length of time that is shorter than a millisecond.
pub(super) fn longer_than_zero(length: Duration) -> Result<Duration, String> {
    if length.as_millis() == 0 { Err("it must be longer than zero".to_owned()) } else { Ok(length) }
}

/// Refuses a length that is too long. `None` stands for one that is negative or does not fit a `Duration`.
fn check_duration_range(length: Option<Duration>) -> Result<Duration, String> {
    match length {
        Some(length) if length <= MAX_DURATION => Ok(length),
        _ => Err("a length of time is from zero to 100 years".to_owned()),
    }
}

/// Parses a date and time that has a zone in brackets, an offset, or neither.
pub(super) fn anchor(text: &str) -> Result<Anchor, String> {
    if text.contains('[') {
        let zoned: ZonedDateTime =
            text.parse().map_err(|cause| format!("`{text}` is not a time in a known zone: {cause}"))?;
        return Ok(Anchor { time: zoned.timestamp(), is_local: false });
    }
    if let Ok(time) = text.parse::<Timestamp>() {
        return Ok(Anchor { time, is_local: false });
    }
    match text.parse::<civil::DateTime>().and_then(|time| machine_zone().to_timestamp(time)) {
        Ok(time) => Ok(Anchor { time, is_local: true }),
        Err(_) => Err(format!("`{text}` is not a date and time such as 2026-01-05T09:00:00Z")),
    }
}

/// Returns the machine's time zone. `TZ` is ignored, since it can differ between callers who share a budget.
fn machine_zone() -> TimeZone {
    let rules = std::fs::read("/etc/localtime").unwrap_or_default();
    TimeZone::tzif("local", &rules).unwrap_or(TimeZone::UTC)
}

/// Parses a TCP port. The error does not quote the text, which may be the value of a secret variable.
pub(crate) fn port(text: &str) -> Result<u16, String> {
    count(text.trim()).map_err(|_| "a port is a whole number from 1 to 65535".to_owned())
}

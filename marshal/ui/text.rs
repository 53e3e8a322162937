//! Formats values for people to read, and makes text safe for a terminal.

use std::time::Duration;

use bytesize::ByteSize;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use nix::sys::signal::Signal;

use crate::model::{Measure, between};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// Escapes the characters that would move the cursor or reverse the direction of the line.
pub(crate) fn safe(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control()
            || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Makes the text safe, and cuts its end so that it is at most `width` columns wide.
pub(crate) fn shortened(text: &str, width: usize) -> String {
    console::truncate_str(&safe(text), width, "…").into_owned()
}

/// Cuts a line that is wider than `width` after its last word that fits. The text must be safe already.
pub(crate) fn cut_between_words(line: &str, width: usize) -> String {
    if console::measure_text_width(line) <= width {
        return line.to_owned();
    }
    let fitting = console::truncate_str(line, width, "");
    match fitting.rsplit_once(' ') {
        Some((words, _)) if !words.trim().is_empty() => format!("{}…", words.trim_end()),
        _ => console::truncate_str(line, width, "…").into_owned(),
    }
}

/// Like `shortened`, but cuts the start. This suits a path, whose end says the most.
pub(crate) fn shortened_at_start(text: &str, width: usize) -> String {
    let text = safe(text);
    if console::measure_text_width(&text) <= width {
        return text;
    }
    let backwards = |text: &str| text.chars().rev().collect::<String>();
    backwards(&console::truncate_str(&backwards(&text), width, "…"))
}

/// Formats a measured time, with tenths of a second if it is under a minute.
pub(super) fn duration(time: Duration) -> String {
    match time.as_secs() {
        ..MINUTE => format!("{:.1}s", time.as_secs_f64()),
        _ => rough_duration(time),
    }
}

/// Formats a time that is still counting, with no tenths.
pub(crate) fn rough_duration(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..MINUTE => format!("{seconds}s"),
        seconds @ ..HOUR => format!("{}m {:02}s", seconds / MINUTE, seconds % MINUTE),
        seconds @ ..DAY => format!("{}h {:02}m", seconds / HOUR, seconds % HOUR / MINUTE),
        seconds => format!("{}d {}h", seconds / DAY, seconds % DAY / HOUR),
    }
}

/// Formats an estimate of the CPU time that a run has left.
pub(crate) fn cpu_left(count: u64) -> String {
    format!("~{} of CPU left", seconds(count))
}

pub(crate) fn seconds(count: u64) -> String {
    rough_duration(Duration::from_secs(count))
}

pub(crate) fn milliseconds(count: u64) -> String {
    duration(Duration::from_millis(count))
}

pub(crate) fn age(since: Timestamp) -> String {
    rough_duration(between(since, Timestamp::now()))
}

pub(crate) fn ago(moment: Timestamp) -> String {
    format!("{} ago", age(moment))
}

pub(crate) fn local_time(moment: Timestamp, format: &str) -> String {
    TimeZone::system().to_datetime(moment).strftime(format).to_string()
}

/// Formats the local time, with the date unless it is today's.
fn clock(moment: Timestamp) -> String {
    local_time(moment, if is_today(moment) { "%T" } else { "%F %R" })
}

/// Like `clock`, but with no year, for a narrow column.
pub(crate) fn short_clock(moment: Timestamp) -> String {
    local_time(moment, if is_today(moment) { "%T" } else { "%m-%d %R" })
}

fn is_today(moment: Timestamp) -> bool {
    local_time(moment, "%F") == local_time(Timestamp::now(), "%F")
}

/// Formats a time in the future, as in "14:05:00 (in 3m 10s)".
pub(crate) fn upcoming(moment: Timestamp) -> String {
    format!("{} (in {})", clock(moment), rough_duration(between(Timestamp::now(), moment)))
}

pub(crate) fn units(count: u64, measure: Measure) -> String {
    match measure {
        Measure::Count | Measure::Unknown => count.to_string(),
        Measure::Bytes => size(count),
    }
}

pub(crate) fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

pub(crate) fn ordinal(place: usize) -> String {
    let suffix = match (place % 100, place % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{place}{suffix}")
}

/// Puts a count before a noun, as in "1 job" and "2 jobs".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(super) fn signal(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |signal| signal.to_string())
}

/// Makes the text safe, and breaks it at spaces. A word that is too long is left whole.
pub(super) fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in safe(text).split(' ') {
        match lines.last_mut() {
            Some(line) if console::measure_text_width(line) + console::measure_text_width(word) < width => {
                line.extend([" ", word]);
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

//! The times that answers carry in their headers.

use std::time::Duration;

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use ureq::http::{HeaderMap, header};

/// Reads `Retry-After`: seconds, or a date.
pub fn asked_pause(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(header::RETRY_AFTER)?.to_str().ok()?;
    let seconds = value.trim().parse().map(Duration::from_secs).ok();
    seconds.or_else(|| Some(time_until(value)?.try_into().unwrap_or_default()))
}

/// How far the date in a header is ahead of this machine's clock.
pub fn time_until(date: &str) -> Option<SignedDuration> {
    Some(DateTimeParser::new().parse_timestamp(date).ok()?.duration_since(Timestamp::now()))
}

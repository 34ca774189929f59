//! Times and lengths of time, as people type and read them.

use jiff::Timestamp;

use crate::{Result, error};

const UNITS: [(&str, u64); 4] = [("d", 86_400), ("h", 3600), ("m", 60), ("s", 1)];

/// The seconds in `90s`, `14d`, `2w` or `1d 12h`. A day is 24 hours.
pub fn parse(text: &str) -> Result<u64> {
    let span =
        if text.trim() == "0" { Ok(jiff::Span::new()) } else { text.trim().to_lowercase().parse::<jiff::Span>() };
    let duration = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
    duration
        .ok()
        .and_then(|it| it.as_secs().try_into().ok())
        .ok_or_else(|| error!(Invalid, "`{text}` is not a length of time such as `90s`, `12h` or `14d`"))
}

/// A time with its zone, or a date, which stands for its start in UTC.
pub fn parse_time(text: &str) -> Result<Timestamp> {
    let parsed = text.trim().parse().or_else(|_| format!("{}T00:00Z", text.trim()).parse());
    parsed.map_err(|_| error!(Invalid, "expected a date, or a time with its zone such as `2027-03-01T09:00Z`"))
}

/// As [`parse_time`], or a length of time, which stands for that long ago.
pub fn parse_past(text: &str) -> Result<Timestamp> {
    let ago = |seconds: u64| Timestamp::from_second(Timestamp::now().as_second().saturating_sub_unsigned(seconds)).ok();
    let time = parse_time(text).ok().or_else(|| parse(text).ok().and_then(ago));
    time.ok_or_else(|| {
        error!(Invalid, "expected a length of time such as `7d`, a date, or a time such as `2027-03-01T09:00Z`")
    })
}

/// The two largest units, as in `1d 12h`.
pub fn describe(seconds: u64) -> String {
    let largest = UNITS.iter().position(|(_, size)| seconds >= *size).unwrap_or(UNITS.len() - 1);
    let (unit, size) = UNITS[largest];
    match UNITS.get(largest + 1).map(|(unit, smaller)| (unit, seconds % size / smaller)) {
        Some((next, rest @ 1..)) => format!("{}{unit} {rest}{next}", seconds / size),
        _ => format!("{}{unit}", seconds / size),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_length_reads_back() {
        for (typed, shown) in [("0", "0s"), ("90s", "1m 30s"), ("2W", "14d"), ("1d 12h", "1d 12h"), ("3 hours", "3h")] {
            assert_eq!(super::describe(super::parse(typed).unwrap()), shown);
        }
        assert!(["", "14", "-1d", "1 month"].iter().all(|text| super::parse(text).is_err()));
    }
}

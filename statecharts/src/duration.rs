//! Lengths of time, as charts write them.

const UNITS: [(&[&str], u64); 6] = [
    (&["d", "day", "days"], 86_400_000_000),
    (&["h", "hr", "hour", "hours"], 3_600_000_000),
    (&["min", "m", "mins", "minute", "minutes"], 60_000_000),
    (&["s", "sec", "secs", "second", "seconds"], 1_000_000),
    (&["ms", "msec", "millisecond", "milliseconds"], 1000),
    (&["us", "µs", "microseconds"], 1),
];

/// The microseconds in `30s`, `.5 s` or `2 minutes`.
pub(crate) fn parse(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let (_, micros) = UNITS.iter().find(|(names, _)| names.contains(&unit.trim()))?;
    Some((number.parse::<f64>().ok()? * *micros as f64).round() as u64)
}

pub(crate) fn write(micros: u64) -> String {
    let (names, size) =
        UNITS.into_iter().find(|(_, size)| micros.is_multiple_of(*size) && micros >= *size).unwrap_or(UNITS[5]);
    format!("{}{}", micros / size, names[0])
}

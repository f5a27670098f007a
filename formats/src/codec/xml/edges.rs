//! The values of a simple type that lie on its limits and just past them, for test logic.

use super::values::{Values, neighbours, unscaled};
use midfuzz_core::case::Blob;

/// A limit on length beyond this is not tried.
const MAX_LENGTH: usize = 4 << 20;

/// For the built-in types that have limits of their own.
#[rustfmt::skip]
const OWN: [(&[&str], &[&str]); 12] = [
    (&["boolean"], &["true", "false", "1", "0", "2", "TRUE"]),
    (&["float"], &["3.4028235E38", "3.4028236E38", "1.4E-45", "1E-46", "INF", "-INF", "NaN", "-0"]),
    (&["double"], &["1.7976931348623157E308", "1.8E308", "4.9E-324", "1E-325", "INF", "-INF", "NaN", "-0"]),
    (&["date"], &["0001-01-01", "0000-01-01", "9999-12-31", "10000-01-01", "-0001-01-01", "2024-02-29", "2023-02-29",
        "2024-13-01", "2024-00-01", "2024-01-32", "2024-01-00", "2024-01-01+14:00", "2024-01-01+14:01", "1969-12-31"]),
    (&["dateTime", "dateTimeStamp"], &["0001-01-01T00:00:00Z", "0000-01-01T00:00:00Z", "9999-12-31T23:59:59Z",
        "10000-01-01T00:00:00Z", "1969-12-31T23:59:59Z", "2038-01-19T03:14:08Z", "2023-02-29T00:00:00Z",
        "2024-13-01T00:00:00Z", "2024-01-01T24:00:00Z", "2024-01-01T24:00:01Z", "2024-01-01T23:59:60Z",
        "2024-01-01T00:00:00+14:01", "2024-01-01T00:00:00.99999999999999999999Z"]),
    (&["time"], &["00:00:00", "23:59:59", "24:00:00", "24:00:01", "23:60:00", "23:59:60", "00:00:00+14:01"]),
    (&["gYear"], &["0001", "0000", "9999", "10000", "-0001", "2147483648"]),
    (&["gYearMonth"], &["0001-01", "9999-12", "2024-00", "2024-13"]),
    (&["gMonth", "gMonthDay", "gDay"], &["--12", "--13", "--02-29", "--02-30", "---31", "---32", "---00"]),
    (&["duration", "dayTimeDuration", "yearMonthDuration"], &["P0D", "-P1D", "P", "PT", "P2147483648Y", "PT4294967296S"]),
    (&["hexBinary"], &["0", "0G"]),
    (&["base64Binary"], &["A", "A===", "====", "AA=A"]),
];

impl Values {
    /// `usual` is a valid value.
    pub(crate) fn edges(&self, usual: &str) -> Vec<Blob> {
        let (text, mut edges) = (&self.text, Vec::new());
        if let Some((least, most)) = text.length {
            let lengths = [most.checked_add(1), Some(most), least.checked_sub(1), Some(least)];
            edges.extend(lengths.into_iter().flatten().filter(|it| *it <= MAX_LENGTH).map(|it| self.sized(usual, it)));
            // As many characters as are allowed, in four times the bytes.
            if most <= MAX_LENGTH / 4 && ["string", "normalizedString", "token"].contains(&&*text.base) {
                edges.push(Blob::repeated("\u{10000}", most));
            }
        }
        let mut words = if self.is_number() { self.numbers() } else { self.moments() };
        if !self.patterns.is_empty() {
            for pattern in &self.patterns {
                words.extend([pattern.sample(0, &mut |_| 0), pattern.sample(300, &mut |below| below - 1)]);
            }
            // The shortest and longest matches, and what nearly matches.
            for word in words.split_off(words.len() - 2).into_iter().chain([usual.to_owned()]) {
                let (first, last) = (word.chars().next().unwrap_or('a'), word.chars().last().unwrap_or('a'));
                let (head, tail) = (word.strip_suffix(last).unwrap_or(""), word.strip_prefix(first).unwrap_or(""));
                words.extend([format!("{word}{last}"), head.into(), format!("{head}!"), format!("!{tail}")]);
                words.extend([format!("{word}\n"), word]);
            }
        }
        let own = OWN.iter().filter(|(bases, _)| bases.contains(&&*text.base)).flat_map(|(_, words)| *words);
        edges.extend(words.into_iter().chain(own.map(|it| it.to_string())).map(Blob::of));
        for member in &self.members {
            edges.extend(member.text.values.iter().cloned().map(Blob::of));
            edges.extend(member.edges(&member.usual().unwrap_or_else(|it| it)));
        }
        let mut seen = std::collections::HashSet::new();
        edges.retain(|edge| seen.insert(edge.clone()));
        edges
    }

    /// A value of this length that is otherwise like `usual`.
    fn sized(&self, usual: &str, length: usize) -> Blob {
        match &*self.text.base {
            "hexBinary" => Blob::repeated("41", length),
            "base64Binary" => Blob::repeated("QUFB", length / 3).then(["", "QQ==", "QUE="][length % 3], 1),
            "list" => {
                let item = usual.split(' ').find(|it| !it.is_empty()).unwrap_or("1");
                Blob::repeated(format!("{item} "), length.saturating_sub(1)).then(item.to_owned(), length.min(1))
            }
            _ => {
                let (kept, last): (String, _) = (usual.chars().take(length).collect(), usual.chars().last());
                let more = length - kept.chars().count();
                Blob::of(kept).then(last.unwrap_or('a').to_string(), more)
            }
        }
    }

    fn numbers(&self) -> Vec<String> {
        let (scale, mut words) = (self.scale(), Vec::new());
        let (low, high) = self.range(scale);
        for (edge, way) in [(high, 1), (low, -1)].into_iter().filter(|(edge, _)| edge.unsigned_abs() < 1 << 126) {
            words.extend([edge + way, edge].map(|units| unscaled(units, scale)));
        }
        let few = |digits: &usize| *digits <= 1000;
        if let Some(digits) = self.text.digits.filter(few) {
            words.extend([format!("1{}", "0".repeat(digits)), "9".repeat(digits)]);
        }
        if let Some(digits) = self.text.fraction_digits.filter(few) {
            let whole = unscaled(0.max(self.range(0).0).min(self.range(0).1), 0);
            words.extend([digits + 1, digits].map(|digits| format!("{whole}.{}", "1".repeat(digits))));
        }
        words
    }

    fn moments(&self) -> Vec<String> {
        let near = |limit: &str| neighbours(limit).into_iter().filter(|it| self.is_well_formed(it)).take(7);
        [&self.text.most, &self.text.least].into_iter().flatten().flat_map(|limit| near(&limit.value)).collect()
    }
}

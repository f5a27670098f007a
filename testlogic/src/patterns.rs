//! The oracle for what a target must never say or log.

use memchr::memmem;
use midfuzz_core::Side;
use midfuzz_core::finding::{Kind, Symptom};
use midfuzz_core::outcome::{Happened, Transcript};
use midfuzz_core::text::quote;
use regex::bytes::{Regex, RegexBuilder};
use std::collections::HashSet;

/// How many different matches in one reply or log are checked for being echoes.
const MOST_MATCHES: usize = 256;
const MOST_OUTPUT: usize = 4096;

#[derive(Clone, Debug, Default)]
pub struct Patterns {
    replies: Vec<Regex>,
    logs: Vec<Regex>,
}

impl Patterns {
    /// Regular expressions over bytes: `.` and `\xNN` match one byte, and `^` and `$` match at each line.
    pub fn new(replies: &[String], logs: &[String]) -> Result<Patterns, String> {
        let compile =
            |pattern: &String| match RegexBuilder::new(pattern).unicode(false).multi_line(true).crlf(true).build() {
                Ok(regex) if regex.is_match(b"") => Err(format!(
                    "the pattern `{pattern}` matches empty text, so every case would fail; make it ask for a byte"
                )),
                Ok(regex) => Ok(regex),
                Err(error) => Err(format!("the pattern `{pattern}` is not a regular expression: {error}")),
            };
        let all = |patterns: &[String]| patterns.iter().map(compile).collect::<Result<_, _>>();
        Ok(Patterns { replies: all(replies)?, logs: all(logs)? })
    }

    /// The first pattern that a reply, or what the target logged during the case, matches in words of its own.
    pub fn judge(&self, transcript: &Transcript, target: Side, log: &[u8]) -> Option<Symptom> {
        let symptom = |pattern: &Regex, source: &str, detail: String| {
            let mut symptom = Symptom::new(Kind::Protocol, format!("{source} matches `{pattern}`"), detail);
            symptom.output = String::from_utf8_lossy(&log[log.len().saturating_sub(MOST_OUTPUT)..]).into_owned();
            symptom
        };
        let mut sent: Vec<&[u8]> = Vec::new();
        for entry in &transcript.entries {
            let Happened::Said { name, bytes, .. } = &entry.what else { continue };
            if entry.by != target {
                sent.push(bytes);
            } else if let Some((pattern, found)) = own_match(&self.replies, bytes, &sent) {
                let detail = format!("The target's reply {} holds {}.", quote(name.as_bytes(), 40), quote(found, 200));
                return Some(symptom(pattern, "a reply", detail));
            }
        }
        let (pattern, found) = own_match(&self.logs, log, &sent)?;
        Some(symptom(pattern, "the log", format!("The target logged {}.", quote(found, 200))))
    }
}

fn own_match<'a, 'b>(patterns: &'a [Regex], text: &'b [u8], sent: &[&[u8]]) -> Option<(&'a Regex, &'b [u8])> {
    patterns.iter().find_map(|pattern| {
        let mut seen = HashSet::new();
        let matches = pattern.find_iter(text).map(|found| found.as_bytes()).filter(|found| seen.insert(*found));
        Some((pattern, matches.take(MOST_MATCHES).find(|found| !is_echo(pattern, found, sent))?))
    })
}

/// Whether the match was sent, or begins with enough of what was sent to match: `panic.*` runs on past the echo.
fn is_echo(pattern: &Regex, found: &[u8], sent: &[&[u8]]) -> bool {
    sent.iter().any(|sent| {
        memmem::find(sent, found).is_some()
            || pattern.find_iter(sent).take(16).any(|own| {
                let shared = own.as_bytes().iter().zip(found).take_while(|(one, other)| one == other).count();
                pattern.is_match(&found[..shared])
            })
    })
}

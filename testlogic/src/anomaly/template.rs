//! Log lines reduced to templates: first by the look of each word, and then by which words are seen to vary.

use crate::seed::digest;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

const ANY: &str = "<*>";
const LONGEST_LINE: usize = 1024;
const LONGEST_WORD: usize = 32;
const MOST_WORDS: usize = 24;
/// A word varies once this many lines differ in it and in nothing else.
const VALUES: usize = 4;
const MOST_STUDIED: usize = 1 << 18;
/// What a date has beside numbers.
const CALENDAR: [&str; 19] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec", "Mon", "Tue", "Wed", "Thu",
    "Fri", "Sat", "Sun",
];

static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
    // Colours; quotations, words and long punctuation; a run of values; the time and process that open a line.
    let patterns = [
        r"\x1b\[[0-9;]*m",
        r#""[^"]*"|'[^']*'|[^\s=:,;()\[\]{}|]+|[=:,;()\[\]{}|]{4,}"#,
        r"<\*>(?:[\s=:,;|]*<\*>)+",
        r"^(?:[\s(\[]*<\*>[\s:,)\]|]*)+",
    ];
    patterns.map(|pattern| Regex::new(pattern).expect("the pattern is fixed"))
});

/// The line with `<*>` for each value: a quotation, a word with anything but letters in it, or one that echoes `sent`.
pub fn template(line: &str, sent: &[u8]) -> String {
    let [colours, words, run, opening] = &*PATTERNS;
    let line = colours.replace_all(&line[..line.floor_char_boundary(LONGEST_LINE)], "");
    let is_fixed = |word: &str| {
        let is_plain = word.chars().all(|c| c.is_alphabetic() || "_-.!?'".contains(c));
        is_plain
            && word.len() <= LONGEST_WORD
            && word.matches('\'').count() < 2
            && !CALENDAR.contains(&word)
            && !echoes(word.trim_end_matches('.'), sent)
    };
    let masked = words.replace_all(
        line.trim(),
        |word: &regex::Captures| {
            if is_fixed(&word[0]) { word[0].to_owned() } else { ANY.to_owned() }
        },
    );
    let masked = run.replace_all(&masked, ANY);
    let words: Vec<&str> = masked[opening.find(&masked).map_or(0, |it| it.end())..].split_whitespace().collect();
    if words.is_empty() { ANY.into() } else { words[..words.len().min(MOST_WORDS)].join(" ") }
}

/// A short word must stand alone in what was sent: `not` is no echo of `note`.
fn echoes(word: &str, sent: &[u8]) -> bool {
    let is_letter = |at: Option<usize>| at.and_then(|at| sent.get(at)).is_some_and(u8::is_ascii_alphabetic);
    let stands = |at: usize| word.len() >= 8 || !(is_letter(at.checked_sub(1)) || is_letter(Some(at + word.len())));
    word.len() > 2 && memchr::memmem::find_iter(sent, word).any(stands)
}

/// Templates in which a plain word, such as a user's name, has proved to be a value.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Wildcards {
    general: BTreeSet<String>,
    /// The words seen in each place that may vary.
    #[serde(skip)]
    values: HashMap<u64, Vec<u64>>,
}

/// The template with each word but the first taken out in turn. Of two words, the second tells too much.
fn blanked(template: &str) -> impl Iterator<Item = String> {
    let words: Vec<&str> = template.split(' ').collect();
    let places = 1..if words.len() > 2 { words.len() } else { 0 };
    let places: Vec<usize> = places.filter(|at| words[*at] != ANY).collect();
    places.into_iter().map(move |at| [&words[..at], &[ANY], &words[at + 1..]].concat().join(" "))
}

impl Wildcards {
    pub(super) fn study(&mut self, template: &str) {
        let template = self.apply(template).unwrap_or_else(|| template.into());
        for general in blanked(&template) {
            if self.values.len() >= MOST_STUDIED {
                return;
            }
            let (values, value) = (self.values.entry(digest(&general)).or_default(), digest(&template));
            values.extend((!values.contains(&value)).then_some(value));
            if values.len() >= VALUES {
                self.general.insert(general);
            }
        }
    }

    /// `None` if no word of it varies.
    pub(super) fn apply(&self, template: &str) -> Option<String> {
        let is_any = !self.general.is_empty();
        let general = is_any.then(|| blanked(template).find(|general| self.general.contains(general)))??;
        self.apply(&general).or(Some(general))
    }
}

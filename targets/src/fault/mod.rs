//! From what was seen (a signal, a stack, a printed report) to a symptom whose signature names the fault.
//!
//! A signature is the cause and the innermost place in the target's own code. It leaves out what changes with the
//! input or the host: addresses, sizes, callers, and frames of the C library and of sanitizers.

mod death;
mod panic;
mod sanitizer;

pub(crate) use death::Death;
pub(crate) use panic::node;

use crate::stack::{Modules, Site};
use midfuzz_core::finding::{Kind, Symptom};
use std::collections::BTreeMap;

const FRAMES_SHOWN: usize = 32;

/// Which part of a stack names a fault.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Blame {
    /// The innermost line of the target's own.
    Point,
    /// The same, for a death on purpose. With no names to show up a `die()` function, its caller is added.
    Decision,
    /// The innermost function, where the line varies.
    Function,
    /// The outermost function that could be unwound: the one whose return address was overwritten.
    Last,
    /// The functions that repeat.
    Cycle,
}

pub(crate) struct Fault {
    pub(crate) kind: Kind,
    pub(crate) cause: String,
    /// Stands for the cause in the signature, where one fault shows as several causes.
    pub(crate) family: Option<&'static str>,
    pub(crate) detail: String,
    pub(crate) cwe: Option<u32>,
    pub(crate) sites: Vec<Site>,
    pub(crate) blame: Blame,
}

impl Fault {
    pub(crate) fn new(kind: Kind, cause: impl Into<String>, detail: impl Into<String>, sites: Vec<Site>) -> Fault {
        Fault { kind, cause: cause.into(), family: None, detail: detail.into(), cwe: None, sites, blame: Blame::Point }
    }

    pub(crate) fn into_symptom(self, output: String) -> Symptom {
        let mut own: Vec<&Site> = self.sites.iter().filter(|site| site.is_own()).collect();
        // A server from an interpreter's own library has no other frames.
        if own.is_empty() {
            own.extend(
                self.sites.iter().filter(|site| site.frame.file.as_ref().is_some_and(|file| file.ends_with(".py"))),
            );
        }
        let named = own.iter().position(|site| !is_go_between(site)).map(|at| &own[at..]).unwrap_or(&own);
        let blamed = match self.blame {
            Blame::Point | Blame::Decision => named.first().map(|&site| match named.get(1) {
                Some(caller) if self.blame == Blame::Decision && site.frame.function.is_none() => {
                    (site, format!("{} from {}", site.point(), caller.point()))
                }
                _ => (site, site.point()),
            }),
            Blame::Function => named.first().map(|&site| (site, site.function())),
            Blame::Last => own.last().map(|&site| (site, site.function())),
            Blame::Cycle => cycle(&own).or(named.first().copied()).map(|site| (site, site.function())),
        };
        let what = self.family.unwrap_or(&self.cause);
        Symptom {
            kind: self.kind,
            signature: blamed.as_ref().map_or_else(|| what.to_owned(), |(_, name)| format!("{what} in {name}")),
            place: blamed.map(|(site, _)| site.place()),
            cause: self.cause,
            detail: self.detail,
            stack: self.sites.into_iter().take(FRAMES_SHOWN).map(|site| site.frame).collect(),
            cwe: self.cwe,
            output,
        }
    }
}

/// Whether a function, by its name, only dies, copies or allocates for its callers, so that many faults pass
/// through it.
fn is_go_between(site: &Site) -> bool {
    const DYING: [&str; 9] = ["die", "fatal", "panic", "abort", "assert", "bail", "fail", "failed", "exit"];
    const WRAPPED: [&str; 8] = ["alloc", "free", "memcpy", "memmove", "memset", "strcpy", "strdup", "strlen"];
    let Some(name) = &site.frame.function else { return false };
    let mut words = String::new();
    for letter in name.chars().take_while(|&letter| letter != '(') {
        words.extend(letter.is_ascii_uppercase().then_some('_'));
        words.push(letter.to_ascii_lowercase());
    }
    let last = words.rsplit(['_', ':', '.']).next().unwrap_or_default();
    // `xfree` and `zmalloc`, but not `session_free`, which has work of its own.
    let wraps = |wrapped: &&str| last.ends_with(wrapped) && (*wrapped != "free" || words.len() <= 6);
    DYING.contains(&last) || WRAPPED.iter().any(wraps)
}

/// One function of a recursion, the same whichever was innermost when the stack ran out.
fn cycle<'a>(sites: &[&'a Site]) -> Option<&'a Site> {
    let mut counts = BTreeMap::new();
    for &site in sites {
        counts.entry(site.function()).or_insert((0, site)).0 += 1;
    }
    let most = counts.values().map(|&(count, _)| count).max().filter(|&most| most >= 3)?;
    counts.into_values().find(|&(count, _)| count >= 3 && count * 4 >= most).map(|(_, site)| site)
}

/// The fault that a printed report tells of, if it does. `died`: a process has ended badly since it began.
pub(crate) fn from_report(report: &str, died: bool, modules: &mut Modules) -> Option<Fault> {
    sanitizer::parse(report, modules)
        .or_else(|| panic::rust(report))
        .or_else(|| panic::go(report).filter(|_| died))
        .or_else(|| panic::python(report, died))
}

/// Whether a report has been printed to its end.
pub(crate) fn is_whole(report: &str) -> bool {
    report.ends_with('\n')
        && ["\nSUMMARY: ", "\nnote: Some details", "\nnote: run with"].iter().any(|end| report.contains(end))
}

pub(crate) use sanitizer::{name_frames, split_leaks};

/// One line of a target's words, cut to fit in a sentence.
fn excerpt(text: &str) -> String {
    const LONGEST: usize = 200;
    let line = text.trim().lines().next().unwrap_or_default();
    line.char_indices().nth(LONGEST).map_or_else(|| line.to_owned(), |(end, _)| format!("{}...", &line[..end]))
}

/// A regular expression that is compiled once.
macro_rules! pattern {
    ($text:expr) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("the pattern is fixed"));
        &*COMPILED
    }};
}
use pattern;

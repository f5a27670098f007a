//! A value from the campaign file or from a flag, which knows where it was written, and the ways to read one.

use crate::failure::Failure;
use midfuzz_core::script::Pattern;
use midfuzz_core::text::{SourceError, suggest};
use std::io::Read;
use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// The largest campaign or dictionary file.
const MAX_FILE: u64 = 4 << 20;

/// The longest time that a setting may name. Any clock can add it without overflow.
const MAX_TIME: Duration = Duration::from_secs(3650 * 24 * 3600);

/// A file that the user wrote.
#[derive(Clone, Debug)]
pub(super) struct Source {
    pub(super) file: String,
    pub(super) text: Arc<str>,
}

#[derive(Clone, Debug)]
pub(super) enum Origin {
    /// Byte offsets in the campaign file.
    File(Range<usize>),
    Flag(&'static str),
    Nowhere,
}

#[derive(Debug)]
pub(super) enum Problem {
    At {
        origin: Origin,
        message: String,
        help: String,
    },
    /// In a file that the campaign names.
    Elsewhere(Box<SourceError>),
}

pub(super) type Result<T> = std::result::Result<T, Problem>;

#[derive(Clone, Debug)]
pub(super) struct Setting {
    pub(super) origin: Origin,
    pub(super) value: Value,
}

#[derive(Clone, Debug)]
pub(super) enum Value {
    Nothing,
    /// Any scalar, spelled as it was written: `no` and `007` stay themselves.
    Text(String),
    List(Vec<Setting>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) key: String,
    pub(super) origin: Origin,
    pub(super) setting: Setting,
}

/// A map whose keys have been checked.
pub(super) struct Keys<'a>(&'a [Entry]);

impl Source {
    pub(super) fn read(path: &Path) -> std::result::Result<Source, Failure> {
        let file = path.display().to_string();
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|opened| opened.take(MAX_FILE + 1).read_to_end(&mut bytes))
            .map_err(|error| Failure::Usage(format!("cannot read {file}: {error}")))?;
        if bytes.len() as u64 > MAX_FILE {
            return Err(Failure::Usage(format!("{file} is over the limit of {} MB", MAX_FILE >> 20)));
        }
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let source = Source { file, text: text.into() };
        match source.text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
            Some(at) => Err(source.error(at..at, "this is not UTF-8 text", "save the file as UTF-8").into()),
            None => Ok(source),
        }
    }

    pub(super) fn error(&self, span: Range<usize>, message: impl Into<String>, help: impl Into<String>) -> SourceError {
        let (message, help) = (message.into(), Some(help.into()));
        SourceError { file: self.file.clone(), text: self.text.clone(), span, message, help }
    }
}

impl Origin {
    pub(super) fn problem(&self, message: impl Into<String>, help: impl Into<String>) -> Problem {
        Problem::At { origin: self.clone(), message: message.into(), help: help.into() }
    }
}

impl Problem {
    pub(super) fn into_failure(self, source: Option<&Source>) -> Failure {
        match (self, source) {
            (Problem::Elsewhere(error), _) => Failure::Source(*error),
            (Problem::At { origin: Origin::File(span), message, help }, Some(source)) => {
                source.error(span, message, help).into()
            }
            (Problem::At { origin: Origin::Flag(flag), message, help }, _) => {
                Failure::Usage(format!("{flag}: {message}\nhelp: {help}"))
            }
            (Problem::At { message, help, .. }, _) => Failure::Usage(format!("{message}\nhelp: {help}")),
        }
    }
}

impl<'a> Keys<'a> {
    /// A key with nothing after it is as good as absent.
    pub(super) fn get(&self, key: &str) -> Option<&'a Setting> {
        let found = self.0.iter().find(|entry| entry.key == key).map(|entry| &entry.setting);
        found.filter(|setting| !matches!(setting.value, Value::Nothing))
    }

    pub(super) fn one<T>(&self, key: &str, read: impl FnOnce(&'a Setting) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub(super) fn each<T>(&self, key: &str, read: impl FnMut(&'a Setting) -> Result<T>) -> Result<Vec<T>> {
        self.get(key).map_or(&[][..], Setting::items).iter().map(read).collect()
    }

    pub(super) fn within(&self, key: &str, known: &[&str]) -> Result<Keys<'a>> {
        self.get(key).map_or(Ok(Keys(&[])), |setting| setting.keys(known))
    }
}

impl Setting {
    pub(super) fn empty() -> Setting {
        Setting { origin: Origin::Nowhere, value: Value::Map(Vec::new()) }
    }

    /// Maps are merged key by key; anything else in `above` replaces what is here.
    pub(super) fn overlay(&mut self, above: Setting) {
        match (&mut self.value, above.value) {
            (Value::Map(entries), Value::Map(others)) => {
                for other in others {
                    if other.key == "clients" {
                        entries.retain(|entry| entry.key != "client");
                    }
                    match entries.iter_mut().find(|entry| entry.key == other.key) {
                        Some(entry) => entry.setting.overlay(other.setting),
                        None => entries.push(other),
                    }
                }
            }
            (_, value) => *self = Setting { origin: above.origin, value },
        }
    }

    pub(super) fn problem(&self, message: impl Into<String>, help: impl Into<String>) -> Problem {
        self.origin.problem(message, help)
    }

    fn expected(&self, wanted: &str, help: impl Into<String>) -> Problem {
        let found = match &self.value {
            Value::Nothing => "nothing".into(),
            Value::Text(text) => format!("`{}`", text.chars().take(60).collect::<String>()),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "keys and values".into(),
        };
        self.problem(format!("expected {wanted}, found {found}"), help)
    }

    /// One value stands for a list of one.
    pub(super) fn items(&self) -> &[Setting] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub(super) fn entries(&self) -> Result<&[Entry]> {
        match &self.value {
            Value::Map(entries) => Ok(entries),
            _ => Err(self.expected("keys and values", "write each as `key: value`, with a space after the colon")),
        }
    }

    pub(super) fn keys(&self, known: &[&str]) -> Result<Keys<'_>> {
        let Value::Map(entries) = &self.value else {
            return Err(
                self.expected("keys and values", format!("write `key: value`; the keys are {}", known.join(", ")))
            );
        };
        let Some(unknown) = entries.iter().find(|entry| !known.contains(&&*entry.key)) else {
            return Ok(Keys(entries));
        };
        let help = match &*unknown.key {
            "resume" | "json" | "shard" => format!("this is a flag only: `--{}`", unknown.key),
            key if key.split(' ').count() > 2 => "text that holds `: ` needs quotes around all of it".into(),
            key => suggest(key, known.iter().copied()),
        };
        Err(unknown.origin.problem(format!("unknown key `{}`", unknown.key), help))
    }

    /// May be empty.
    pub(super) fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text),
            Value::Nothing => {
                Err(self.expected("text", "give a value, in quotes if it is `null`, `~` or starts with `#`"))
            }
            _ => Err(self.expected("text", "text that starts with `{` or `[`, or holds `: `, needs quotes around it")),
        }
    }

    /// Text that is not blank, without the space around it.
    pub(super) fn name(&self) -> Result<String> {
        match self.text()?.trim() {
            "" => Err(self.problem("this is empty", "give a value, or leave the setting out")),
            name => Ok(name.to_owned()),
        }
    }

    /// The index of the choice made, whatever its letter case.
    pub(super) fn choice(&self, choices: &[&str]) -> Result<usize> {
        let name = self.name()?;
        let found = choices.iter().position(|choice| choice.eq_ignore_ascii_case(&name));
        found.ok_or_else(|| self.problem(format!("unknown value `{name}`"), suggest(&name, choices.iter().copied())))
    }

    pub(super) fn switch(&self) -> Result<bool> {
        match &*self.name()?.to_lowercase() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(self.expected("true or false", "write `true` or `false`")),
        }
    }

    pub(super) fn number(&self, range: RangeInclusive<u64>) -> Result<u64> {
        let digits = self.name()?.replace('_', "").to_lowercase();
        let number = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
        let wanted = match range.end() {
            &u64::MAX => format!("a whole number from {} up", range.start()),
            most => format!("a whole number from {} to {most}", range.start()),
        };
        number.ok().filter(|number| range.contains(number)).ok_or_else(|| self.expected(&wanted, "write digits alone"))
    }

    pub(super) fn rate(&self) -> Result<f64> {
        let rate = self.name()?.trim_end_matches("/s").parse().ok().filter(|rate| (1e-6..=1e9).contains(rate));
        rate.ok_or_else(|| self.expected("a number of cases a second, above 0", "write it as `20` or `0.5`"))
    }

    /// May be zero.
    pub(super) fn wait(&self) -> Result<Duration> {
        let text = self.name()?;
        let time = match text.parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            // A lone `M` is months to the parser, and minutes to most people.
            Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
        };
        let help = "write it as `500ms`, `30s`, `5m`, `1h 30m` or a number of seconds, up to ten years";
        time.filter(|time| *time <= MAX_TIME).ok_or_else(|| self.expected("a length of time", help))
    }

    pub(super) fn time(&self) -> Result<Duration> {
        let time = Some(self.wait()?).filter(|time| !time.is_zero());
        time.ok_or_else(|| self.expected("a time above zero", "write it as `30s`, or leave the setting out"))
    }

    /// In bytes. `MB` and `MiB` are both 2^20, as people mean them of memory.
    pub(super) fn memory(&self) -> Result<u64> {
        let size = parse_size::Config::new().with_binary().parse_size(self.name()?).ok();
        let help = "write it as `512MB` or `2GB`, or `none` for no limit";
        size.filter(|size| *size >= 1 << 20).ok_or_else(|| self.expected("a size of 1MB or more", help))
    }

    /// `None` where the user wrote `word`.
    pub(super) fn unless<T>(&self, word: &str, read: impl FnOnce(&Setting) -> Result<T>) -> Result<Option<T>> {
        if self.name()?.eq_ignore_ascii_case(word) { Ok(None) } else { read(self).map(Some) }
    }

    pub(super) fn pattern(&self) -> Result<Pattern> {
        let pattern = Pattern::try_from(self.text()?.to_owned()).map_err(|error| {
            let error = error.to_string();
            let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            let help = r"put a `\` before any of ()[]{}.*+?|^$ that means itself, and the pattern in single quotes";
            self.problem(format!("bad regular expression: {reason}"), help)
        })?;
        Ok(pattern)
    }
}

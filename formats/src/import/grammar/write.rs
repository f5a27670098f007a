//! Parts to MFDL: a type for each rule that is a field, with names for what the grammar leaves unnamed.

use super::Refusal;
use super::part::{DIGITS, Facts, Form, LETTERS, Part};
use super::set::mask;
use crate::codec::Pattern;
use crate::draft::Draft;
use midfuzz_core::text::escape;
use std::collections::{HashMap, HashSet};

/// For the automata that are tried while importing. One that is too large counts as this limit's eighth part.
const MAX_AUTOMATA: usize = 64 << 20;
const MAX_NAME: usize = 40;
/// The field of a rule that is called so names its message.
const NAMING: [&str; 5] = ["method", "verb", "status_code", "reply_code", "response_code"];
const SIGNS: [(&str, &str); 24] = [
    (" ", "space"),
    ("\t", "tab"),
    ("\r\n", "CRLF"),
    ("\n", "LF"),
    (",", "comma"),
    (":", "colon"),
    (";", "semicolon"),
    (".", "dot"),
    ("=", "equals"),
    ("-", "hyphen"),
    ("+", "plus"),
    ("*", "star"),
    ("/", "slash"),
    ("\\", "backslash"),
    ("?", "question_mark"),
    ("#", "hash"),
    ("@", "at"),
    ("%", "percent"),
    ("&", "ampersand"),
    ("|", "bar"),
    ("\"", "quote"),
    ("'", "quote"),
    ("([{<", "open"),
    (")]}>", "close"),
];

/// Hands out names that differ.
#[derive(Default)]
pub(super) struct Names(HashMap<String, usize>);

impl Names {
    pub(super) fn fresh(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while self.0.contains_key(&name) {
            let count = self.0.entry(wanted.into()).or_default();
            *count += 1;
            name = format!("{wanted}_{count}");
        }
        self.0.insert(name.clone(), 1);
        name
    }
}

/// Text as MFDL can have it in a name.
pub(super) fn name_of(text: &str) -> String {
    let words: Vec<&str> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("_").chars().take(2 * MAX_NAME).collect();
    if name.starts_with(char::is_alphabetic) { name } else { format!("_{name}") }
}

pub(super) struct Writer<'a> {
    parts: &'a [Part],
    /// Of each rule's type.
    names: &'a [String],
    /// The types of the white space between tokens: where it may be left out, and where not.
    spaces: &'a [String; 2],
    /// The rules that have been used, in that order.
    wanted: Vec<usize>,
    seen: HashSet<usize>,
    tried: HashMap<String, bool>,
    automata: usize,
    rule: usize,
}

impl<'a> Writer<'a> {
    pub(super) fn new(parts: &'a [Part], names: &'a [String], spaces: &'a [String; 2]) -> Writer<'a> {
        let (wanted, seen, tried) = Default::default();
        Writer { parts, names, spaces, wanted, seen, tried, automata: 0, rule: 0 }
    }

    /// The types of `roots`, and of all that they use.
    pub(super) fn types(&mut self, roots: &[usize]) -> Result<Vec<(usize, Draft)>, Refusal> {
        roots.iter().for_each(|&root| _ = self.used(root));
        let mut types = Vec::new();
        while let Some(&rule) = self.wanted.get(types.len()) {
            self.rule = rule;
            let (name, mut part) = (&self.names[rule], &self.parts[rule]);
            // A long chain of rules that only rename one another is one step.
            for _ in 0..self.parts.len().min(1 << 8) {
                let Form::Rule(next) = part.form else { break };
                let Form::Rule(_) = self.parts[next].form else { break };
                part = &self.parts[next];
            }
            let mut draft = self.field(part, Some(name))?;
            if NAMING.contains(&&*name.to_lowercase()) && ["string", "number", "choice"].contains(&self.tag(part)?) {
                draft = draft.with("names-message", "true");
            }
            types.push((rule, draft));
        }
        Ok(types)
    }

    /// The element that a part comes to, through the rules that it names.
    pub(super) fn tag(&mut self, mut part: &'a Part) -> Result<&'static str, Refusal> {
        for _ in 0..self.parts.len() {
            let Form::Rule(next) = part.form else { break };
            part = &self.parts[next];
        }
        Ok(match &part.form {
            _ if self.is_leaf(part)? => "string",
            Form::Except(_) => "string",
            Form::Either(_) => "choice",
            _ => "struct",
        })
    }

    fn used(&mut self, rule: usize) -> &'a str {
        self.wanted.extend(self.seen.insert(rule).then_some(rule));
        &self.names[rule]
    }

    fn spend(&mut self, automaton: Option<usize>) -> Result<bool, Refusal> {
        self.automata += automaton.unwrap_or(MAX_AUTOMATA / 8);
        if self.automata > MAX_AUTOMATA {
            return Err((
                self.rule,
                "the patterns have become too large".into(),
                "lower some counts, or leave them open",
            ));
        }
        Ok(automaton.is_some())
    }

    fn is_leaf(&mut self, part: &Part) -> Result<bool, Refusal> {
        let Some(regex) = part.facts.regex.as_ref().filter(|_| part.facts.is_leaf()) else { return Ok(false) };
        let text = regex.text();
        if !self.tried.contains_key(&text) {
            let compiles = self.spend(regex.cost())?;
            self.tried.insert(text.clone(), compiles);
        }
        Ok(self.tried[&text])
    }

    /// What a part is called after, and how telling that is.
    fn title(&self, part: &Part) -> (u8, String) {
        let best = |parts: &[Part]| parts.iter().rev().map(|it| self.title(it)).max_by_key(|it| it.0);
        match (&part.form, part.facts.word()) {
            (Form::Rule(rule), word) => {
                let is_keyword = (word.is_none() && !part.facts.is_separator) || part.facts.alphabet & LETTERS != 0;
                (if is_keyword && !part.facts.is_blank() { 3 } else { 1 }, self.names[*rule].clone())
            }
            (Form::Space(_), _) => (0, "space".into()),
            (_, Some([])) => (0, "nothing".into()),
            (_, Some(word)) if part.facts.alphabet & (LETTERS | DIGITS) != 0 => {
                (3, name_of(&String::from_utf8_lossy(&word[..word.len().min(MAX_NAME)])))
            }
            (_, Some(word)) => {
                let holds = |signs: &str| {
                    signs.as_bytes() == word
                        || (signs.len() == 4 && word.len() == 1 && signs.as_bytes().contains(&word[0]))
                };
                (1, SIGNS.iter().find(|(signs, _)| holds(signs)).map_or("sign", |(_, name)| name).into())
            }
            _ if part.facts.is_leaf() && part.facts.is_blank() => (0, "space".into()),
            _ if part.facts.is_leaf() && part.facts.is_separator => (1, "separator".into()),
            _ if part.facts.is_leaf() && part.facts.is_number() => (2, "number".into()),
            _ if part.facts.is_leaf() && part.facts.only_words => (2, "keyword".into()),
            _ if part.facts.is_leaf() && !part.is_named() => (2, "text".into()),
            (Form::Either(branches), _) if branches.len() > 2 => (2, "any".into()),
            (Form::Sequence(parts) | Form::Either(parts), _) => best(parts).unwrap_or((0, "nothing".into())),
            (Form::Repeat(item, ..), _) => self.title(item),
            _ => (2, "text".into()),
        }
    }

    fn field(&mut self, part: &Part, name: Option<&str>) -> Result<Draft, Refusal> {
        let title = self.title(part).1;
        let named = |tag, before: &str, after: &str| {
            Draft::new(tag).with("name", name.map_or(format!("{before}{title}{after}"), str::to_owned))
        };
        Ok(match &part.form {
            Form::Rule(rule) => match (self.used(*rule), name) {
                (used, Some(name)) if name != used => Draft::new("use").with("name", name).with("type", used),
                (used, _) => Draft::new("use").with("type", used),
            },
            Form::Space(needed) => Draft::new("use").with("type", &self.spaces[usize::from(*needed)]),
            _ if part.facts.longest == 0 => named("struct", "", ""),
            Form::Except([base, exception]) => {
                let pattern = Pattern::but(&base.text(), Some(&exception.text()));
                let help = "say it with classes of characters, or leave it out";
                self.spend(Some(
                    pattern.map_err(|why| (self.rule, format!("an exception cannot be used: {why}"), help))?.size(),
                ))?;
                named("string", "", "").with("pattern", base.text()).with("except", exception.text())
            }
            _ if self.is_leaf(part)? => leaf(&part.facts, |tag| named(tag, "", "")),
            Form::Plain => return Err((self.rule, "a string or class is too large".into(), "split it up")),
            Form::Sequence(_) => named("struct", "", "").holding(self.fields(part)?),
            Form::Either(branches) => {
                let (mut names, mut choice) = (Names::default(), named("choice", "", "_choice"));
                for branch in branches {
                    let name = names.fresh(&self.title(branch).1);
                    choice.children.push(self.field(branch, Some(&name))?);
                }
                choice
            }
            Form::Repeat(item, 0, Some(1)) => named("optional", "with_", "").holding(self.fields(item)?),
            Form::Repeat(item, least, most) => {
                let repeat = named("repeat", "", "_list").holding(self.fields(item)?);
                match (least, most) {
                    (0, None) => repeat,
                    (_, None) => repeat.with("occurs", format!("{least}..")),
                    (_, Some(most)) => repeat.with("occurs", format!("{least}..{most}")),
                }
            }
        })
    }

    /// The fields that a part is, side by side. Unnamed characters that follow one another make one field.
    fn fields(&mut self, part: &Part) -> Result<Vec<Draft>, Refusal> {
        let parts = match &part.form {
            Form::Sequence(parts) if !parts.is_empty() && !self.is_leaf(part)? => parts,
            _ => return Ok(vec![self.field(part, None)?]),
        };
        let is_loose = |part: &Part| part.facts.is_text && !part.facts.is_blank() && !part.is_named();
        let is_signs =
            |part: &Part| matches!(part.form, Form::Plain) && part.facts.word().is_some() && !part.facts.any_case;
        let mut fields = Vec::new();
        for run in parts.chunk_by(|a, b| (is_loose(a) && is_loose(b)) || (is_signs(a) && is_signs(b))) {
            match (run.len() > 1).then(|| Part::sequence(run.to_vec())) {
                Some(joined) if self.is_leaf(&joined)? => fields.push(self.field(&joined, None)?),
                _ => run.iter().try_for_each(|part| self.field(part, None).map(|field| fields.push(field)))?,
            }
        }
        Ok(fields)
    }
}

/// A string as an expression has it.
fn literal(bytes: &[u8]) -> String {
    format!("'{}'", escape(bytes).replace('\'', r"\x27"))
}

fn leaf(facts: &Facts, named: impl Fn(&'static str) -> Draft) -> Draft {
    let pattern = facts.regex.as_ref().map(|regex| regex.text()).unwrap_or_default();
    let is_hex = [mask(b"abcdef"), mask(b"ABCDEF"), mask(b"abcdefABCDEF")].contains(&(facts.alphabet ^ DIGITS));
    match facts.word() {
        Some(word) if !facts.any_case => named("string").with("const", escape(word)),
        Some(word) => {
            named("string").with("pattern", pattern).with("default", literal(word)).with("role", "punctuation")
        }
        None if facts.is_blank() || facts.is_separator => {
            let space = named("string").with("pattern", pattern).with("role", "punctuation");
            if facts.singles & mask(b" ") != 0 { space.with("default", "' '") } else { space }
        }
        None if facts.is_number() => {
            let number = named("number").with("pattern", pattern);
            match facts.digits {
                Some((least, most)) if least <= most && most <= u64::MAX.into() => {
                    number.with("range", format!("{least}..{most}"))
                }
                _ => number,
            }
        }
        None if is_hex && facts.shortest > 0 && !facts.only_words => {
            let number = named("number").with("radix", 16).with("pattern", pattern);
            if facts.alphabet & mask(b"a") == 0 { number.with("upper", "true") } else { number }
        }
        None => {
            let mut seen = HashSet::new();
            let words = facts.words.iter().filter(|word| !word.is_empty() && seen.insert(*word));
            let tag = if facts.alphabet == !0 && pattern.starts_with('.') { "bytes" } else { "string" };
            named(tag).with("pattern", pattern).holding(words.map(|word| Draft::new("value").with("is", escape(word))))
        }
    }
}

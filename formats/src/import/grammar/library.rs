//! The rules of all the files together: which one a name means, which is the root, and which the root needs.

use super::set::Set;
use super::term::{File, Grammar, Read, Span, Term, brief};
use super::{abnf, prose};
use midfuzz_core::text::{SourceError, suggest};
use std::collections::HashMap;

const MAX_RULES: usize = 10_000;
/// The most rules that are weighed as the root, when none is named.
const MAX_TOPS: usize = 64;

#[derive(Clone)]
pub(super) struct Rule {
    pub(super) name: String,
    pub(super) file: usize,
    /// Of its name.
    pub(super) span: Span,
    /// Its branches, each with the file that gives it.
    bodies: Vec<(usize, Term)>,
    pub(super) is_token: bool,
}

pub(super) struct Library {
    /// The main one first, and ABNF's core rules last.
    pub(super) files: Vec<File>,
    rules: Vec<Rule>,
    /// For each file, by the name as it is written, and by its key.
    names: Vec<[HashMap<String, usize>; 2]>,
    /// The rule for what stands between tokens, if a file gives one.
    pub(super) pass: Option<usize>,
    pub(super) may_imply_space: bool,
    pub(super) notes: Vec<SourceError>,
}

/// Letter case never tells rules apart in ABNF, nor white space in ISO 14977; and MFDL writes `-` as `_`.
fn key(name: &str) -> String {
    name.to_lowercase().replace('_', "-").replace(' ', "")
}

impl Library {
    pub(super) fn new(mut sources: Vec<(File, Grammar)>) -> Read<Library> {
        let core = File { name: "the core rules of ABNF".into(), text: abnf::CORE.into() };
        sources.push((core.clone(), abnf::read(&core)?));
        let (files, grammars): (Vec<_>, Vec<_>) = sources.into_iter().unzip();
        let (names, may_imply_space) = (vec![Default::default(); files.len()], grammars[0].may_imply_space);
        let mut library = Library { files, rules: Vec::new(), names, pass: None, may_imply_space, notes: Vec::new() };
        let mut additions = Vec::new();
        for (file, grammar) in grammars.into_iter().enumerate() {
            library.notes.extend(grammar.notes);
            for it in grammar.definitions {
                let rule =
                    Rule { name: it.name, file, span: it.span, bodies: vec![(file, it.body)], is_token: it.is_token };
                if it.adds { additions.push(rule) } else { library.define(rule)? }
            }
            if let Some((body, span)) = grammar.pass {
                library.pass = Some(library.rules.len());
                library.rules.push(Rule {
                    name: "@pass".into(),
                    file,
                    span,
                    bodies: vec![(file, body)],
                    is_token: true,
                });
            }
        }
        for rule in additions {
            match library.find(&rule.name, rule.file) {
                Some(known) => library.rules[known].bodies.extend(rule.bodies),
                None => {
                    let message = format!("`{}` is added to, but no file defines it", rule.name);
                    library.note(rule.file, &rule.span, message, "it has only the added branches");
                    library.define(rule)?;
                }
            }
        }
        Ok(library)
    }

    pub(super) fn note(&mut self, file: usize, span: &Span, message: String, help: impl Into<String>) {
        self.notes.push(self.files[file].error(span, message, help));
    }

    fn define(&mut self, rule: Rule) -> Read<()> {
        let [exact, loose] = &mut self.names[rule.file];
        if let Some(&known) = exact.get(&rule.name) {
            // Documents often give a rule twice: in its section, and in an appendix.
            let placeless = |term: &Term| {
                term.map(&mut |it| {
                    Read::Ok(match it {
                        Term::Name(text, _) | Term::Prose(text, _) => Term::Name(key(text), 0..0),
                        other => other.clone(),
                    })
                })
            };
            if placeless(&self.rules[known].bodies[0].1)? != placeless(&rule.bodies[0].1)? {
                self.note(rule.file, &rule.span, format!("`{}` is defined again", rule.name), "either definition fits");
                self.rules[known].bodies.extend(rule.bodies);
            }
        } else if self.rules.len() >= MAX_RULES {
            let message = format!("there are more than {MAX_RULES} rules");
            return Err(self.files[rule.file].error(&rule.span, message, "leave out those that are not needed"));
        } else {
            exact.insert(rule.name.clone(), self.rules.len());
            loose.entry(key(&rule.name)).or_insert(self.rules.len());
            self.rules.push(rule);
        }
        Ok(())
    }

    fn find_in(&self, name: &str, file: usize) -> Option<usize> {
        let [exact, loose] = &self.names[file];
        exact.get(name).or_else(|| loose.get(&key(name))).copied()
    }

    /// A file's own rule comes first, and then the other files in their order.
    fn find(&self, name: &str, from: usize) -> Option<usize> {
        [from].into_iter().chain(0..self.files.len()).find_map(|file| self.find_in(name, file))
    }

    fn is_prose(&self, rule: usize) -> bool {
        matches!(self.rules[rule].bodies[..], [(_, Term::Prose(..))])
    }

    /// The rule that prose in `rule` leaves the matter to: the one that it cites, or the same rule in another file.
    fn referred(&self, rule: usize, from: usize, text: &str) -> Option<usize> {
        let elsewhere = |name: &str, files: usize| {
            let files = (0..files).filter(|&file| file != from);
            files.filter_map(|file| self.find_in(name, file)).find(|&found| !self.is_prose(found))
        };
        let (cited, given) = (prose::cited(text), self.files.len() - 1);
        let here =
            || self.find_in(cited?, from).filter(|&found| text.trim() == self.rules[found].name && found != rule);
        (cited.and_then(|name| elsewhere(name, given)))
            .or_else(|| elsewhere(&self.rules[rule].name, given).filter(|_| self.is_prose(rule)))
            .or_else(here)
            .or_else(|| self.find_in(cited?, given))
    }

    /// The rules that one names, with `None` for each that is not defined.
    fn uses(&self, rule: usize) -> impl Iterator<Item = Option<usize>> {
        self.rules[rule].bodies.iter().flat_map(move |(file, body)| {
            body.all().filter_map(move |term| match term {
                Term::Name(name, _) => Some(self.find(name, *file)),
                Term::Prose(text, _) => self.referred(rule, *file, text).map(Some),
                _ => None,
            })
        })
    }

    pub(super) fn named_root(&mut self, name: &str) -> Result<usize, String> {
        let suffix = format!("-{}", key(name));
        let ending: Vec<usize> =
            (0..self.rules.len()).filter(|&it| key(&self.rules[it].name).ends_with(&suffix)).collect();
        match (
            self.find(name, 0).or_else(|| self.rules.iter().position(|it| it.name.replace(' ', "_") == name)),
            &ending[..],
        ) {
            (Some(rule), _) => Ok(rule),
            // Grammars that are meant to be joined give all their rules a prefix.
            (None, &[rule]) => {
                let Rule { name: full, file, span, .. } = self.rules[rule].clone();
                self.note(
                    file,
                    &span,
                    format!("no rule is named `{name}`, so the root is `{full}`"),
                    "name it in full",
                );
                Ok(rule)
            }
            _ => Err(format!("{} has no rule `{name}` ({})", self.files[0].name, suggest(name, self.known()))),
        }
    }

    fn known(&self) -> impl Iterator<Item = &str> {
        self.rules.iter().map(|rule| &*rule.name)
    }

    /// The first rule, if it leads to half of its file. Otherwise the one that no other uses and that leads to most.
    pub(super) fn likely_root(&mut self) -> usize {
        let uses: Vec<Vec<_>> = (0..self.rules.len()).map(|rule| self.uses(rule).collect()).collect();
        let own = self.rules.iter().take_while(|rule| rule.file == 0).count();
        let reach = |root: usize| {
            let (mut seen, mut next, mut is_whole) = (vec![false; uses.len()], vec![Some(root)], true);
            while let Some(rule) = next.pop() {
                match rule {
                    Some(rule) if !std::mem::replace(&mut seen[rule], true) => next.extend(&uses[rule]),
                    _ => is_whole &= rule.is_some(),
                }
            }
            let reached = seen[..own].iter().filter(|seen| **seen).count();
            (is_whole || 4 * reached >= 3 * own, reached)
        };
        if 2 * reach(0).1 >= own {
            return 0;
        }
        let mut is_used = vec![false; uses.len()];
        for (rule, uses) in uses.iter().enumerate() {
            uses.iter().flatten().filter(|&&used| used != rule).for_each(|&used| is_used[used] = true);
        }
        let tops: Vec<usize> = (0..own).filter(|&rule| rule == 0 || !is_used[rule]).take(MAX_TOPS).collect();
        let root = tops.into_iter().rev().max_by_key(|&rule| reach(rule)).unwrap_or(0);
        let Rule { name, span, .. } = self.rules[root].clone();
        self.note(
            0,
            &span,
            format!("no root was named, so a message is `{name}`"),
            "for another, put `#RULE` after the file",
        );
        root
    }

    /// The rules that `roots` lead to, with their bodies, in which only [`Term::Rule`] names anything. `roots`
    /// become indices into them.
    pub(super) fn gather(&mut self, roots: &mut [&mut usize]) -> Read<Vec<(Rule, Term)>> {
        let (mut order, mut places, mut gathered) = (Vec::new(), HashMap::new(), Vec::new());
        let mut place = |order: &mut Vec<usize>, rule: usize| {
            *places.entry(rule).or_insert_with(|| {
                order.push(rule);
                order.len() - 1
            })
        };
        roots.iter_mut().for_each(|root| **root = place(&mut order, **root));
        let mut missing: Vec<(usize, String, Span)> = Vec::new();
        while let Some(&id) = order.get(gathered.len()) {
            let (rule, mut branches) = (self.rules[id].clone(), Vec::new());
            for (file, body) in &rule.bodies {
                let plain = body.map(&mut |term| {
                    Read::Ok(if let Term::Prose(text, span) = term {
                        self.explain(id, *file, text, span)
                    } else {
                        term.clone()
                    })
                })?;
                branches.push(plain.map(&mut |term| {
                    Read::Ok(match term {
                        Term::Rule(found) => Term::Rule(place(&mut order, *found)),
                        Term::Name(name, _) if let Some(found) = self.find(name, *file) => {
                            Term::Rule(place(&mut order, found))
                        }
                        Term::Name(name, span) => {
                            missing.push((*file, name.clone(), span.clone()));
                            Term::text("")
                        }
                        other => other.clone(),
                    })
                })?);
            }
            gathered.push((rule, Term::either(branches)));
        }
        match missing.first() {
            None => Ok(gathered),
            Some((file, name, span)) => {
                let mut others: Vec<&str> =
                    missing.iter().map(|it| &*it.1).filter(|other| key(other) != key(name)).collect();
                others.sort_unstable();
                others.dedup();
                let others =
                    if others.is_empty() { String::new() } else { format!(", nor {}", brief(&others.join(", "))) };
                let message = format!("`{}` needs `{name}`, and no file defines it{others}", self.rules[order[0]].name);
                let main = &self.files[0].name;
                let help = format!(
                    "define it here, or in a second file: `{main},more.{}`",
                    main.rsplit('.').next().unwrap_or_default()
                );
                let near = midfuzz_core::text::closest(name, self.known())
                    .map(|near| format!("did you mean `{near}`? If not, "));
                Err(self.files[*file].error(span, message, near.unwrap_or_default() + &help))
            }
        }
    }

    /// What stands for prose. Unless it is another rule that the prose refers to, a note says so.
    fn explain(&mut self, rule: usize, file: usize, text: &str, span: &Span) -> Term {
        if let Some(found) = self.referred(rule, file, text) {
            return Term::Rule(found);
        }
        let is_rule =
            |name: &str| self.find(name, file).is_some_and(|found| found != rule && self.rules[found].name == name);
        let (meaning, shown) = (prose::meaning(text, span, &is_rule), brief(text));
        let help = match self.is_prose(rule) {
            true => format!("to say exactly what fits, define `{}` in a second file", self.rules[rule].name),
            false => "to say exactly what fits, put a rule in its place".into(),
        };
        if text.trim() != "\"" {
            let taken =
                if meaning.is_some() { "is read by its usual sense" } else { "stands for any text on one line" };
            self.note(file, span, format!("the prose `{shown}` {taken}"), help);
        }
        meaning
            .unwrap_or_else(|| Term::Set(Set::of([(9, 9), (0x20, 0x7e), (0x80, 0xff)]).as_octets()).repeated(0, None))
    }

    /// The rules of the main file that are not among `gathered`.
    pub(super) fn unused<'a>(&self, gathered: impl Iterator<Item = &'a Rule>) -> Vec<&str> {
        let used: std::collections::HashSet<_> = gathered.filter(|it| it.file == 0).map(|it| it.span.start).collect();
        self.rules.iter().filter(|it| it.file == 0 && !used.contains(&it.span.start)).map(|it| &*it.name).collect()
    }
}

//! Terms to parts: exceptions are worked out, and white space is put where a grammar leaves it unsaid.

use super::Refusal;
use super::library::Rule;
use super::part::{DIGITS, Facts, Form, LETTERS, Part};
use super::set::{Set, mask};
use super::term::Term;

/// For the patterns of all parts together.
const MAX_PATTERN_TEXT: usize = 32 << 20;
/// The most branches that an exception is worked out for, one by one.
const MAX_BRANCHES: usize = 256;
/// Two of these side by side would be read as one token.
pub(super) const WORD: u128 = LETTERS | DIGITS | mask(b"_");

pub(super) struct Lowered {
    pub(super) parts: Vec<Part>,
    /// The rules with an exception that is not applied.
    pub(super) unapplied: Vec<usize>,
}

struct Lowering<'a> {
    done: Vec<Option<Part>>,
    unapplied: Vec<usize>,
    rule: usize,
    text: usize,
    /// The rules whose parts have white space between them.
    spaced: &'a [bool],
}

/// `order` has each rule after those that it uses.
pub(super) fn lower(rules: &[(Rule, Term)], order: &[usize], spaced: &[bool]) -> Result<Lowered, Refusal> {
    let mut lowering = Lowering { done: vec![None; rules.len()], unapplied: Vec::new(), rule: 0, text: 0, spaced };
    for &rule in order {
        lowering.rule = rule;
        lowering.done[rule] = Some(lowering.part(&rules[rule].1)?);
    }
    Ok(Lowered { parts: lowering.done.into_iter().flatten().collect(), unapplied: lowering.unapplied })
}

fn space(before: u128, after: u128) -> Part {
    Part { form: Form::Space(before & WORD != 0 && after & WORD != 0), facts: Facts::default() }
}

impl Lowering<'_> {
    fn part(&mut self, term: &Term) -> Result<Part, Refusal> {
        let is_spaced = self.spaced[self.rule];
        let mut all = |terms: &[Term]| terms.iter().map(|term| self.part(term)).collect::<Result<Vec<_>, _>>();
        let part = match term {
            Term::Set(set) => Part::of_set(set.clone()),
            Term::Text { text, any_case } => Part::of_text(text, *any_case),
            Term::Rule(rule) => {
                let facts = self.done[*rule].as_ref().map_or_else(Facts::unknown, |part| part.facts.clone());
                return Ok(Part { form: Form::Rule(*rule), facts });
            }
            Term::Sequence(parts) if is_spaced => spaced(all(parts)?),
            Term::Sequence(parts) => Part::sequence(all(parts)?),
            Term::Either(branches) => {
                let (empty, mut rest): (Vec<_>, Vec<_>) =
                    all(branches)?.into_iter().partition(|it| it.facts.longest == 0);
                let any = match rest.len() {
                    0 => return Ok(Part::sequence(Vec::new())),
                    1 => rest.remove(0),
                    _ => Part::either(rest),
                };
                if empty.is_empty() { any } else { any.repeated(0, Some(1)) }
            }
            Term::Repeat(item, least, most) => match self.part(item)? {
                item if is_spaced && *most != Some(1) && !matches!(item.form, Form::Plain) => {
                    let gap = space(item.facts.last, item.facts.first);
                    joined([item, gap]).repeated(*least, *most)
                }
                item => item.repeated(*least, *most),
            },
            Term::Except(sides) => {
                let (base, exception) = (self.part(&sides[0])?, self.part(&sides[1])?);
                self.except(base, &exception)?
            }
            Term::Name(..) | Term::Prose(..) => unreachable!("the library has replaced these"),
        };
        self.text += part.facts.regex.as_ref().map_or(0, |regex| regex.size());
        if self.text > MAX_PATTERN_TEXT {
            let message = format!("the patterns pass the limit of {} MiB", MAX_PATTERN_TEXT >> 20);
            return Err((self.rule, message, "name a root that needs fewer rules"));
        } else if part.facts.regex.as_ref().and_then(|regex| regex.set()).is_some_and(|set| set.ranges().is_empty()) {
            return Err((self.rule, "a class of characters here is empty".into(), "nothing could match it"));
        }
        Ok(part)
    }

    /// The branches of a part, through the rules that it names.
    fn branches<'a>(&'a self, part: &'a Part) -> Option<Vec<&'a Part>> {
        let (mut found, mut ahead) = (Vec::new(), vec![part]);
        for _ in 0..MAX_BRANCHES {
            let Some(part) = ahead.pop() else { return Some(found) };
            match &part.form {
                _ if part.facts.regex.as_ref().is_some_and(|regex| regex.set().is_some()) => found.push(part),
                Form::Rule(rule) => ahead.push(self.done[*rule].as_ref()?),
                Form::Either(branches) => ahead.extend(branches.iter().rev()),
                _ => found.push(part),
            }
        }
        None
    }

    /// The difference as plain branches, where both sides are characters and fixed strings, or too long to matter.
    fn subtract(&self, base: &Part, exception: &Part) -> Option<Vec<Part>> {
        let set_of = |part: &Part| part.facts.regex.as_ref()?.set().cloned();
        let (mut ranges, mut others) = (Vec::new(), Vec::new());
        for branch in self.branches(exception)? {
            match set_of(branch) {
                Some(set) => ranges.extend_from_slice(set.ranges()),
                None if branch.facts.shortest > 1 => others.push(&branch.facts),
                None => return None,
            }
        }
        let (cut, mut left) = (Set::of(ranges), Vec::new());
        for branch in self.branches(base)? {
            let exact = |facts: &Facts| facts.word().filter(|_| !facts.any_case).map(<[u8]>::to_vec);
            match set_of(branch) {
                Some(set) => {
                    left.extend(Some(set.without(&cut)).filter(|it| !it.ranges().is_empty()).map(Part::of_set))
                }
                None if branch.facts.shortest > 1 && others.is_empty() => left.push(branch.clone()),
                None => {
                    let word = exact(&branch.facts).filter(|_| branch.facts.shortest > 1)?;
                    let words = others.iter().map(|other| exact(other)).collect::<Option<Vec<_>>>()?;
                    left.extend((!words.contains(&word)).then(|| branch.clone()));
                }
            }
        }
        Some(left)
    }

    fn except(&mut self, base: Part, exception: &Part) -> Result<Part, Refusal> {
        if let Some(mut left) = self.subtract(&base, exception) {
            self.text += left.iter().map(size).sum::<usize>();
            return match left.len() {
                0 => Err((self.rule, "an exception here leaves nothing".into(), "nothing could match it")),
                1 => Ok(left.remove(0)),
                _ => Ok(Part::either(left)),
            };
        }
        let Some(sides) = base.facts.regex.clone().zip(exception.facts.regex.clone()) else {
            self.unapplied.push(self.rule);
            return Ok(base);
        };
        let facts = Facts { regex: None, words: [].into(), only_words: false, digits: None, ..base.facts };
        Ok(Part { form: Form::Except(sides.into()), facts })
    }
}

/// About how many bytes a copy takes.
fn size(part: &Part) -> usize {
    size_of::<Part>()
        + match &part.form {
            Form::Sequence(parts) | Form::Either(parts) => parts.iter().map(size).sum(),
            Form::Repeat(item, ..) => size(item),
            _ => 0,
        }
}

fn joined(parts: impl IntoIterator<Item = Part>) -> Part {
    let open = |part: Part| if let Form::Sequence(parts) = part.form { parts } else { vec![part] };
    Part::sequence(parts.into_iter().flat_map(open).collect())
}

/// The parts with white space between them. That of an optional or a repeat goes inside it, so that no two spaces meet.
fn spaced(parts: Vec<Part>) -> Part {
    let (mut all, mut before) = (Vec::new(), None);
    for part in parts {
        let (first, last, may_be_empty) = (part.facts.first, part.facts.last, part.facts.shortest == 0);
        match (before, part.form) {
            (None, form) => all.push(Part { form, ..part }),
            (Some(before), Form::Repeat(item, least, most)) if most == Some(1) || !matches!(item.form, Form::Plain) => {
                let mut inside = if let Form::Sequence(parts) = item.form { parts } else { vec![*item] };
                inside.pop_if(|it| matches!(it.form, Form::Space(_)));
                inside.insert(0, space(if most == Some(1) { before } else { before | last }, first));
                all.push(Part::sequence(inside).repeated(least, most));
            }
            (Some(before), form) => all.extend([space(before, first), Part { form, ..part }]),
        }
        before = Some(last | before.filter(|_| may_be_empty).unwrap_or(0));
    }
    if all.len() == 1 { all.remove(0) } else { Part::sequence(all) }
}

//! The variables that a declaration or a list of parameters declares. No typedef is known, so only what is spelled
//! out counts.

use super::lex::Span;
use super::outline::{ATTRIBUTES, Outline};
use std::ops::Range;

#[rustfmt::skip]
const STATEMENTS: [&str; 17] = [
    "return", "goto", "else", "do", "case", "if", "while", "for", "switch", "delete", "throw", "new", "sizeof", "typedef",
    "using", "co_return", "co_yield",
];
#[rustfmt::skip]
const SPECIFIERS: [&str; 21] = [
    "void", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "bool", "_Bool", "struct", "union",
    "enum", "const", "volatile", "static", "register", "restrict", "__restrict", "__restrict__",
];

#[derive(Clone)]
pub(super) struct Variable {
    pub(super) name: String,
    /// Its own tokens, up to the comma or the end.
    pub(super) tokens: Range<usize>,
    /// The type before any `*`, with no `const` or storage class.
    pub(super) base: String,
    pub(super) base_is_const: bool,
    /// How many pointers lead to that. A parameter that is written as an array is a pointer.
    pub(super) stars: usize,
    /// Such as `[4][2]`.
    pub(super) bounds: String,
    pub(super) is_parameter: bool,
    pub(super) has_value: bool,
    /// The words that forbid writing to the variable itself.
    pub(super) locks: Vec<Span>,
    /// Why no hook can change it.
    pub(super) obstacle: Option<&'static str>,
}

/// A range cut at its commas, but for those between the angle brackets of a template.
fn split(outline: &Outline, range: Range<usize>) -> Vec<Range<usize>> {
    let (mut parts, mut start, mut angles, mut in_value) = (Vec::new(), range.start, 0, false);
    for at in outline.level(range.clone()) {
        match outline.word(at) {
            "=" => in_value = true,
            "<" if outline.cpp && (!in_value || outline.level(at..range.end).any(|at| outline.word(at) == ">")) => {
                angles += 1
            }
            ">" if angles > 0 => angles -= 1,
            "," if angles == 0 => {
                parts.push(std::mem::replace(&mut start, at + 1)..at);
                in_value = false;
            }
            _ => {}
        }
    }
    parts.push(start..range.end);
    parts
}

fn spelled(outline: &Outline, tokens: impl Iterator<Item = usize>) -> String {
    let words = tokens.flat_map(|at| at..=outline.end(at)).map(|at| {
        let is_apart = outline.span(at).end < outline.span(at + 1).start;
        format!("{}{}", outline.word(at), if is_apart { " " } else { "" })
    });
    words.collect::<String>().trim().to_owned()
}

/// One declarator. `shared` holds the specifiers of an earlier one, and is filled by the first.
fn declarator(
    outline: &Outline,
    tokens: Range<usize>,
    shared: &mut Vec<usize>,
    is_parameter: bool,
) -> Option<Variable> {
    let word = |at: usize| outline.word(at);
    let is_attribute = |at: usize| {
        let is_double = word(at) == "[" && word(at + 1) == "[";
        is_double || (word(at) == "__attribute__") || (word(at) == "(" && outline.before(at) == "__attribute__")
    };
    let all: Vec<usize> = outline.level(tokens.clone()).filter(|at| !is_attribute(*at)).collect();
    let (mut head, mut angles, mut is_indirect) = (Vec::new(), 0, false);
    for &at in &all {
        let is_record =
            word(at) == "{" && head.iter().rev().take(2).any(|at| ["struct", "union", "enum"].contains(&word(*at)));
        angles += i32::from(word(at) == "<") - i32::from(word(at) == ">");
        match word(at) {
            "(" if angles == 0 && word(at + 1) == "*" && ["(", "["].contains(&word(outline.end(at) + 1)) => {
                head.extend(outline.level(at + 1..outline.end(at)));
                is_indirect = true;
                break;
            }
            "(" if ATTRIBUTES.contains(&outline.before(at)) => head.push(at),
            "*" | "&" | "::" | "<" | ">" if angles >= 0 => head.push(at),
            _ if angles > 0 || is_record || outline.is_name(at) => head.push(at),
            "=" | "[" | "(" | "{" => break,
            _ => return None,
        }
    }
    let rest = &all[all.partition_point(|at| Some(at) <= head.last())..];
    // A macro after the name, as in `int count UNUSED`.
    let is_plain = |at: usize| outline.is_name(at) && !SPECIFIERS.contains(&word(at));
    if let [.., before, name, last] = head[..]
        && is_plain(name)
        && !["struct", "union", "enum", "const", "volatile", "static", "register", "::"].contains(&word(before))
        && (word(last).starts_with("__") || !word(last).contains(char::is_lowercase))
    {
        head.pop();
    }
    let name = head.pop().filter(|name| is_plain(*name) && angles == 0 && outline.before(*name) != "::")?;
    let after_template = head.iter().rposition(|at| word(*at) == ">").map_or(0, |at| at + 1);
    let first_star = head[after_template..].iter().position(|at| ["*", "&"].contains(&word(*at)));
    let (specifiers, pointers) = head.split_at(first_star.map_or(head.len(), |at| at + after_template));
    if shared.is_empty() {
        shared.extend(specifiers);
    }
    let has = |wanted: &str| shared.iter().any(|at| word(*at) == wanted);
    if shared.is_empty()
        || STATEMENTS.into_iter().any(has)
        || ["struct", "union", "enum"].contains(&outline.before(name))
    {
        return None;
    }
    let bounds = spelled(outline, rest.iter().copied().take_while(|at| word(*at) == "["));
    let (decays, is_reference) = (is_parameter && !bounds.is_empty(), pointers.iter().any(|at| word(*at) == "&"));
    let last_star = pointers.iter().rposition(|at| word(*at) == "*");
    let own = last_star.map_or(&shared[after_template.min(shared.len())..], |star| &pointers[star..]);
    let constants = own.iter().filter(|at| word(**at) == "const" && !decays);
    let obstacle = match () {
        () if is_indirect => Some("points at a function or an array"),
        () if has("constexpr") => Some("is constexpr"),
        () if is_reference && constants.clone().next().is_some() => Some("is a reference to a constant"),
        () => None,
    };
    let registers = shared.iter().filter(|at| word(**at) == "register");
    let is_type = |at: &usize| !["const", "register", "static", "extern"].contains(&word(*at));
    Some(Variable {
        name: word(name).to_owned(),
        base: spelled(outline, shared.iter().copied().filter(is_type)),
        base_is_const: has("const"),
        stars: pointers.iter().filter(|at| word(**at) == "*").count() + usize::from(decays),
        has_value: is_parameter
            || outline.cpp
            || has("static")
            || has("extern")
            || rest.iter().any(|at| word(*at) == "="),
        locks: constants.chain(registers).map(|at| outline.span(*at)).collect(),
        tokens,
        bounds,
        is_parameter,
        obstacle,
    })
}

/// Those of the statement that starts at `start`. None if it is no declaration.
pub(super) fn locals(outline: &Outline, start: usize) -> Vec<Variable> {
    let (end, mut shared) = (outline.end_of(start), Vec::new());
    let parts = if outline.word(end) == ";" { split(outline, start..end) } else { Vec::new() };
    parts.into_iter().map_while(|part| declarator(outline, part, &mut shared, false)).collect()
}

/// The named ones, between the brackets that open at `open`.
pub(super) fn parameters(outline: &Outline, open: usize) -> Vec<Variable> {
    let parts = split(outline, open + 1..outline.end(open));
    parts.into_iter().filter_map(|part| declarator(outline, part, &mut Vec::new(), true)).collect()
}

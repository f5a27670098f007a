//! Which variable a mark means, and where its hook goes.

use super::declaration::{Variable, locals, parameters};
use super::lex::Found;
use super::mark::Mark;
use super::outline::Outline;
use super::{Problem, problem};

const IN_A_FUNCTION: &str = "put `midfuzz: hook NAME` between two statements of a function, where the value is in use";

pub(super) struct Place {
    /// The offset at which the hook goes.
    pub(super) at: usize,
    /// Declarations follow, before which C89 allows no statement.
    pub(super) among_declarations: bool,
    pub(super) function: String,
    /// The name or expression to hook.
    pub(super) subject: String,
    /// The function's variables in sight there, the nearest last.
    pub(super) variables: Vec<Variable>,
}

struct Finder<'a> {
    outline: &'a Outline<'a>,
    found: &'a Found,
    mark: &'a Mark,
    /// Code stands before the mark on its line, and none after it.
    trails: bool,
}

pub(super) fn find(outline: &Outline, found: &Found, mark: &Mark) -> Result<Place, Problem> {
    if found.in_directive {
        return problem(
            "a mark cannot stand in a macro or another directive",
            "use MIDFUZZ_HOOK there, or mark where it is used",
        );
    }
    let trails = found.next > 0
        && outline.on_one_line(outline.span(found.next - 1).end..found.span.start)
        && !outline.on_one_line(found.span.end..outline.span(found.next).start);
    let finder = Finder { outline, found, mark, trails };
    match outline.blocks_around(found.inside)[..] {
        [] => finder.at_head(),
        [body] if trails && body + 1 == found.next && mark.subject.is_none() => finder.at_body(body),
        [block, ..] => finder.in_block(block),
    }
}

impl Finder<'_> {
    /// `after` is the token that the hook follows.
    fn place(&self, after: usize, at: usize, block: usize, subject: String) -> Place {
        let (outline, blocks) = (self.outline, self.outline.blocks_around(Some(block)));
        let open = blocks.last().and_then(|body| outline.parameters(*body));
        let mut variables = open.map(|open| parameters(outline, open)).unwrap_or_default();
        for block in blocks.iter().rev() {
            let starts = outline.level(block + 1..after).filter(|at| outline.is_start(*at));
            variables.extend(starts.flat_map(|start| locals(outline, start)));
        }
        let function =
            open.filter(|open| outline.is_name(open.wrapping_sub(1))).map_or("", |open| outline.before(open));
        let among_declarations = !outline.cpp && outline.word(after) != ":" && !locals(outline, after + 1).is_empty();
        Place { at, among_declarations, function: function.to_owned(), subject, variables }
    }

    /// The one of `variables` that the mark stands in or beside.
    fn choose<'v>(&self, variables: &'v [Variable]) -> Result<&'v Variable, Problem> {
        let (outline, next) = (self.outline, self.found.next);
        let is_beside = |variable: &&Variable| {
            let (tokens, end) = (&variable.tokens, outline.span(variable.tokens.end - 1).end);
            match outline.before(next) {
                "," | ")" | "{" | ";" if self.trails && (tokens.end != next || outline.before(next) != ")") => {
                    tokens.end <= next && outline.on_one_line(end..self.found.span.start)
                }
                _ => (tokens.start..=tokens.end).contains(&next),
            }
        };
        let beside: Vec<_> = variables.iter().filter(is_beside).collect();
        let leads = variables.first().is_some_and(|first| !first.is_parameter && first.tokens.start == next);
        match (variables, &beside[..]) {
            ([only], _) if !only.is_parameter => Ok(only),
            (_, [one]) if !leads => Ok(one),
            ([], _) => problem("nothing with a name is declared here", "say what to hook: `midfuzz: hook NAME`"),
            _ => {
                let names: Vec<_> = variables.iter().map(|variable| variable.name.as_str()).collect();
                let help = format!("name it, as in `midfuzz: hook {}`", names[0]);
                problem(format!("it is not plain which of `{}` is marked", names.join("`, `")), help)
            }
        }
    }

    /// Before a function's definition, or among its parameters.
    fn at_head(&self) -> Result<Place, Problem> {
        let (outline, found) = (self.outline, self.found);
        let around = std::iter::successors(found.inside, |open| outline.inside(*open));
        let bracket = around.take_while(|open| outline.word(*open) != "{").last();
        let is_after = self.trails && [";", "}"].contains(&outline.before(found.next));
        let end = outline.end_of(bracket.unwrap_or(found.next));
        if !is_after && outline.word(end) == "{" {
            self.at_body(end)
        } else if bracket.is_some() && outline.word(end) == ";" {
            problem("this function has no body here", "mark the parameter where the function is defined")
        } else {
            let help = format!("{IN_A_FUNCTION}; options such as follow(POINTER, LENGTH) go on that mark");
            problem("a mark outside a function has no moment at which to act", help)
        }
    }

    fn at_body(&self, body: usize) -> Result<Place, Problem> {
        let mut place = self.place(body, self.outline.span(body).end, body, String::new());
        place.subject = match (&self.mark.subject, &place.variables[..]) {
            (Some(subject), _) => subject.clone(),
            (None, [only]) if self.found.inside.is_none_or(|open| self.outline.word(open) == "{") => only.name.clone(),
            (None, all) => self.choose(all)?.name.clone(),
        };
        Ok(place)
    }

    fn in_block(&self, block: usize) -> Result<Place, Problem> {
        let (outline, found, next) = (self.outline, self.found, self.found.next);
        let is_between = found.inside == Some(block) && outline.is_start(next);
        let looks_back = !is_between || (self.trails && outline.before(next) == ";");
        let start = if looks_back { outline.start_of(next - 1, Some(block)) } else { next };
        let declared = locals(outline, start);
        let subject = match &self.mark.subject {
            Some(subject) => subject.clone(),
            None if declared.is_empty() => {
                return problem("this mark stands by no declaration of a variable, and names nothing", IN_A_FUNCTION);
            }
            None => match self.choose(&declared)? {
                Variable { name, has_value: false, .. } => {
                    let help = format!("put `midfuzz: hook {name}` after the statement that sets it");
                    return problem(format!("`{name}` has no value yet"), help);
                }
                variable => variable.name.clone(),
            },
        };
        let head = subject.split(|c: char| !c.is_alphanumeric() && c != '_').find(|word| !word.is_empty());
        if declared.iter().any(|variable| !is_between || Some(variable.name.as_str()) == head) {
            let end = outline.end_of(start);
            return Ok(self.place(end, outline.span(end).end, block, subject));
        }
        let splits_loop = outline.word(next) == "while"
            && outline.word(outline.start_of(
                outline.inside(next - 1).filter(|_| outline.before(next) == "}").unwrap_or(next - 1),
                Some(block),
            )) == "do";
        if !is_between || splits_loop || ["else", "catch"].contains(&outline.word(next)) {
            return problem(
                "a hook cannot go in the middle of a statement",
                "put the mark between two statements, within braces",
            );
        }
        Ok(self.place(next - 1, found.span.start, block, subject))
    }
}

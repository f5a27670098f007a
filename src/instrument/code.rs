//! The C for one hook, all on one line.

use super::declaration::Variable;
use super::lex::Span;
use super::mark::{LONGEST_NAME, Mark, Verb};
use super::place::Place;
use super::{Problem, problem};

/// How far a copied string or buffer can grow, unless its mark says.
const ROOM: &str = "65536";
const BYTES: [&str; 6] = ["void", "unsigned char", "signed char", "uint8_t", "u8", "std::uint8_t"];

pub(super) struct Hook {
    pub(super) name: String,
    pub(super) at: usize,
    pub(super) code: String,
    /// Words of the source that must go, so that the hook may write.
    pub(super) blanked: Vec<Span>,
}

struct Writer<'a> {
    mark: &'a Mark,
    name: &'a str,
    subject: &'a str,
    /// `None` for an expression or a global variable, which is taken as it stands.
    variable: Option<&'a Variable>,
}

/// `nth` tells the hooks of a file apart.
pub(super) fn hook(mark: &Mark, place: &Place, nth: usize) -> Result<Hook, Problem> {
    let look_up = |name: &str| place.variables.iter().rev().find(|variable| variable.name == name);
    let (subject, variable) = (place.subject.as_str(), look_up(&place.subject));
    let written: Vec<_> = variable.into_iter().chain(mark.length.as_deref().and_then(look_up)).collect();
    if let Some((name, why)) = written.iter().find_map(|variable| Some((&variable.name, variable.obstacle?))) {
        return problem(
            format!("`{name}` {why}, so no hook can change it"),
            "copy the value to a variable, and mark that",
        );
    }
    let words =
        [&place.function, subject].into_iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric()));
    let usual = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    let name = mark.name.clone().unwrap_or(usual.chars().take(LONGEST_NAME).collect());
    let statements = Writer { mark, name: &name, subject, variable }.statements()?;
    let code = if place.among_declarations {
        format!(" int midfuzz_mark_{nth} __attribute__((unused)) = __extension__({{ {statements} 0; }}); ")
    } else {
        format!(" {{ {statements} }} ")
    };
    let blanked = written.iter().flat_map(|variable| variable.locks.clone()).collect();
    Ok(Hook { name, at: place.at, code, blanked })
}

impl Writer<'_> {
    fn statements(&self) -> Result<String, Problem> {
        let (mark, subject) = (self.mark, self.subject);
        let is_text = self.variable.is_some_and(|it| it.stars == 1 && it.base == "char");
        let verb = match mark.verb {
            Verb::Hook if mark.length.is_some() => Verb::Buffer,
            Verb::Hook if is_text => Verb::String,
            verb => verb,
        };
        match (verb, &mark.length, mark.notes.first()) {
            (Verb::Hook, ..) if mark.capacity.is_some() || mark.copy => {
                problem("`capacity` and `copy` are for a buffer or a string", "write `string`, or add length(NAME)")
            }
            (Verb::Hook, ..) => self.object(),
            (.., Some(note)) => {
                problem(format!("{note} is for a struct, and `{subject}` is hooked as bytes"), "remove it")
            }
            (Verb::Buffer, None, _) => problem("a buffer needs a length", "add length(NAME), which counts its bytes"),
            (Verb::String, Some(_), _) => problem("a string ends at its NUL", "write `buffer`, or remove the length"),
            (_, length, _) => Ok(self.bytes(length.as_deref())),
        }
    }

    /// Runs `hook` on `midfuzz_data`, which has `midfuzz_size` bytes, and then points the subject at the result.
    fn through_draft(&self, pointer: &str, size: &str, room: &str, hook: &str, new_size: &str) -> String {
        let subject = self.subject;
        format!(
            "size_t midfuzz_size = MIDFUZZ_AS(size_t, {size}), midfuzz_room = MIDFUZZ_AS(size_t, {room}); \
             {pointer} midfuzz_data = MIDFUZZ_AS({pointer}, midfuzz_draft({subject}, midfuzz_size, midfuzz_room)); \
             if (midfuzz_data) {{ if (midfuzz_room < midfuzz_size) {{ midfuzz_room = midfuzz_size; }} {hook} \
             {subject} = MIDFUZZ_AS(__typeof__({subject}), \
             midfuzz_settle({subject}, midfuzz_size, midfuzz_data, MIDFUZZ_AS(size_t, {new_size}))); }}"
        )
    }

    fn object(&self) -> Result<String, Problem> {
        let Writer { mark, name, subject, .. } = *self;
        let notes = mark.notes.join(" ").replace('\\', "\\\\").replace('"', "\\\"");
        let notes = if notes.is_empty() { notes } else { format!("MIDFUZZ_DESCRIBE({name}, \"{notes}\"); ") };
        let Some(Variable { base, stars: stars @ 1.., bounds, is_parameter, .. }) = self.variable else {
            return Ok(format!("{notes}MIDFUZZ_HOOK({name}, {subject});"));
        };
        let bounds = bounds.replace("static ", "");
        if *stars > 1 || (!is_parameter && !bounds.is_empty()) {
            let help = format!("mark one thing that it leads to, as in `midfuzz: hook *{subject}[0]`");
            return problem(format!("`{subject}` holds only pointers, which are left alone"), help);
        } else if bounds.starts_with("[]") || (bounds.is_empty() && BYTES.contains(&base.as_str())) {
            let help = format!("add length(NAME), which counts its bytes; or, for one element, mark `hook *{subject}`");
            return problem(format!("nothing says how much `{subject}` points at"), help);
        }
        let (hook, object) = (format!("{notes}MIDFUZZ_HOOK({name}, *midfuzz_data);"), format!("{base}{bounds}"));
        Ok(self.through_draft(
            &format!("__typeof__({object}) *"),
            &format!("sizeof({object})"),
            "0",
            &hook,
            "midfuzz_size",
        ))
    }

    /// A buffer, or with no length a string.
    fn bytes(&self, length: Option<&str>) -> String {
        let Writer { mark, name, subject, variable } = *self;
        let hook = |pointer: &str, room: &str| match length {
            Some(length) => format!("MIDFUZZ_HOOK_BUFFER({name}, {pointer}, {length}, {room});"),
            None => format!("MIDFUZZ_HOOK_STRING({name}, {pointer}, {room});"),
        };
        let size = |pointer: &str| length.map_or(format!("midfuzz_text_size({pointer})"), str::to_owned);
        let is_pointer = variable.is_some_and(|it| it.stars > 0);
        let is_copied = mark.copy || (is_pointer && variable.is_some_and(|it| it.base_is_const));
        let room = match mark.capacity.as_deref() {
            room if is_copied => room.unwrap_or(ROOM),
            Some(room) => return hook(subject, room),
            None if is_pointer => "0",
            None if variable.is_some_and(|it| !it.bounds.is_empty()) => {
                return hook(subject, &format!("sizeof({subject})"));
            }
            None => return hook(subject, &size(subject)),
        };
        self.through_draft("char *", &size(subject), room, &hook("midfuzz_data", "midfuzz_room"), &size("midfuzz_data"))
    }
}

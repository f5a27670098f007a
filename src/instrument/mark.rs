//! What a mark says: `hook`, `buffer` or `string`; perhaps what to hook; and options such as `length(size)`.

use super::lex::is_letter;
use super::{Problem, problem};
use midfuzz_core::text::{closest, suggest};

const VERBS: [&str; 3] = ["hook", "buffer", "string"];
const OPTIONS: [&str; 8] = ["name", "length", "capacity", "copy", "tag", "follow", "keep", "bytes"];
/// The shim has one byte for the length of a name.
pub(super) const LONGEST_NAME: usize = 255;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Verb {
    #[default]
    Hook,
    Buffer,
    String,
}

#[derive(Default)]
pub(super) struct Mark {
    pub(super) verb: Verb,
    /// A name or an expression. With none, it is what is declared beside the mark.
    pub(super) subject: Option<String>,
    pub(super) name: Option<String>,
    pub(super) length: Option<String>,
    pub(super) capacity: Option<String>,
    pub(super) copy: bool,
    /// The options about members, which are checked against the type once there is a binary.
    pub(super) notes: Vec<String>,
}

/// What follows `midfuzz:`, if the comment starts so and goes on with a verb or a slip for one. Prose is no mark.
pub(super) fn in_comment(content: &[u8]) -> Option<String> {
    let content = String::from_utf8_lossy(content);
    let content = content.strip_prefix('/').filter(|rest| !rest.starts_with('*')).unwrap_or(&content);
    let content = content.trim_start_matches(|c: char| c.is_whitespace() || "*!<".contains(c));
    let (name, rest) = content.split_at_checked("midfuzz".len())?;
    let text = rest.trim_start().strip_prefix(':').filter(|_| name.eq_ignore_ascii_case("midfuzz"))?;
    let lines = text.split(['\r', '\n']).map(|line| line.trim().trim_end_matches('\\')).enumerate();
    let text = lines
        .map(|(nth, line)| if nth > 0 { line.trim_start_matches('*') } else { line })
        .collect::<Vec<_>>()
        .join(" ");
    let first = text
        .split(|c: char| c.is_whitespace() || c == '(')
        .find(|word| !word.is_empty())
        .unwrap_or("hook")
        .to_lowercase();
    closest(&first, VERBS.into_iter().chain(OPTIONS)).map(|_| text)
}

/// Split at white space outside brackets.
fn words(text: &str) -> Result<Vec<String>, Problem> {
    let (mut words, mut depth) = (vec![String::new()], 0);
    for c in text.chars() {
        depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
        if c == '(' && depth == 1 && words.len() > 2 && words[words.len() - 1].is_empty() {
            // `length (size)`
            words.pop();
        }
        match words.last_mut() {
            Some(word) if depth != 0 || !(c.is_whitespace() || c == ',') => word.push(c),
            Some(word) if word.is_empty() => {}
            _ => words.push(String::new()),
        }
    }
    words.retain(|word| !word.is_empty());
    if depth == 0 { Ok(words) } else { problem("the brackets of this mark do not match", "close each ( and [") }
}

pub(super) fn is_name(text: &str) -> bool {
    text.bytes().all(is_letter) && text.starts_with(|c: char| !c.is_ascii_digit())
}

pub(super) fn read(text: &str) -> Result<Mark, Problem> {
    let mut words = words(text)?.into_iter();
    let verb = match words.next().unwrap_or_default().to_lowercase().as_str() {
        "hook" => Verb::Hook,
        "buffer" => Verb::Buffer,
        "string" => Verb::String,
        other => return problem("a mark starts with `hook`, `buffer` or `string`", suggest(other, VERBS)),
    };
    let mut mark = Mark { verb, ..Mark::default() };
    for (nth, word) in words.enumerate() {
        let call = word.strip_suffix(')').and_then(|word| word.split_once('(')).filter(|(name, _)| is_name(name));
        let Some((option, value)) = call else {
            match word.as_str() {
                _ if nth == 0 => mark.subject = Some(word),
                "copy" => mark.copy = true,
                _ => {
                    let help = "a mark names one thing, with no spaces, and then options such as length(size)";
                    return problem(format!("`{word}` is not an option"), help);
                }
            }
            continue;
        };
        let (option, value) = (option.to_lowercase(), value.trim().to_owned());
        match option.as_str() {
            _ if value.is_empty() => return problem(format!("`{word}` is empty"), "put a name between the brackets"),
            "name" if !is_name(&value) || !value.is_ascii() || value.contains('$') || value.len() > LONGEST_NAME => {
                return problem(format!("`{value}` cannot name a hook"), "use up to 255 letters, digits and _");
            }
            "name" => mark.name = Some(value),
            "length" => mark.length = Some(value),
            "capacity" => mark.capacity = Some(value),
            "tag" | "follow" | "keep" | "bytes" => mark.notes.push(format!("{option}({value})")),
            _ => return problem(format!("`{word}` is not an option"), suggest(&option, OPTIONS)),
        }
    }
    Ok(mark)
}

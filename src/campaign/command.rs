//! A command of the user's: split as a shell splits words, and run with no shell.

use super::places::{self, Placeholder, Places};
use super::setting::{Result, Setting, Value};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Command {
    /// For showing: as the user wrote it, with its placeholders.
    pub(crate) text: String,
    /// Never empty.
    pub(super) words: Vec<String>,
}

/// What is wrong, and what to try.
type Refusal = (String, String);

impl Command {
    /// The program and its arguments. A placeholder never splits a word, whatever it stands for.
    pub(crate) fn expand(&self, places: &Places) -> Vec<String> {
        self.words.iter().map(|word| places.expand(word)).collect()
    }

    /// With their placeholders.
    pub(crate) fn words(&self) -> &[String] {
        &self.words
    }

    pub(super) fn read(setting: &Setting) -> Result<Command> {
        let command = match &setting.value {
            Value::List(words) => {
                let words = words.iter().map(|word| word.text().map(str::to_owned)).collect::<Result<Vec<_>>>()?;
                Command::of(shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default(), words)
            }
            _ => Command::split(setting.text()?),
        };
        command.map_err(|(message, help)| setting.problem(message, help))
    }

    pub(super) fn placeholders(&self) -> impl Iterator<Item = Placeholder<'_>> {
        self.words.iter().flat_map(|word| Placeholder::all(word))
    }

    fn split(text: &str) -> std::result::Result<Command, Refusal> {
        let text = text.trim();
        let Some(words) = shlex::split(&text.replace(" \\\n", " ")) else {
            return Err(("a quote in this command is never closed".into(), r"close it, or put a `\` before it".into()));
        };
        let Some(sign) = shell_syntax(text) else { return Command::of(text.to_owned(), words) };
        let help = match sign {
            '\\' => "YAML joins the lines of a long command by itself; leave out the backslash",
            '#' => "a shell would drop the rest of the line; put the `#` in quotes",
            '&' if text.ends_with('&') => "leave it out; a client that must stay running goes under `background`",
            '\n' => "end the line with `\\` to go on, or use `sh -c '...'` for several commands",
            _ => "for a pipe, a redirection or several commands use `sh -c '...'`; else put the word in quotes",
        };
        let sign = if sign == '\n' { "a line break".into() } else { format!("`{sign}`") };
        Err((format!("commands run with no shell, so {sign} has no meaning here"), help.into()))
    }

    fn of(text: String, words: Vec<String>) -> std::result::Result<Command, Refusal> {
        let Some(program) = words.first().filter(|program| !program.is_empty()) else {
            return Err(("the command is empty".into(), "name a program and its arguments".into()));
        };
        if words.iter().any(|word| word.contains('\0')) {
            return Err(("a command cannot hold a NUL byte".into(), "use single quotes around `\\0`".into()));
        }
        if program.split_once('=').is_some_and(|(name, _)| !name.contains('/')) {
            let message = format!("commands run with no shell, so `{program}` sets no variable");
            return Err((message, format!("write `env {program} ...`, or use the campaign's `env` for the target")));
        }
        match words.iter().find_map(|word| places::near_miss(word)) {
            Some(refusal) => Err(refusal),
            None => Ok(Command { text, words }),
        }
    }
}

/// For a flag that takes a command.
impl std::str::FromStr for Command {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Command, String> {
        Command::split(text).map_err(|(message, help)| format!("{message}: {help}"))
    }
}

/// The first sign outside quotes that only a shell could honour. One inside a word, as in a URL's `a=1&b=2`, is text.
fn shell_syntax(text: &str) -> Option<char> {
    let (mut quote, mut word_start) = (None, 0);
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        let (before, after) = (&text[word_start..at], &text[at + c.len_utf8()..]);
        let ends_word = after.chars().next().is_none_or(char::is_whitespace);
        match (quote, c) {
            (None, '\\') if before.is_empty() && after.starts_with(' ') => return Some(c),
            (None | Some('"'), '\\') => _ = chars.next(),
            (Some(open), _) if c == open => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(c),
            (None, '\n' | '`') => return Some(c),
            (None, ' ' | '\t') => word_start = at + 1,
            (None, '$') if after.starts_with('(') => return Some(c),
            (None, '#') if before.is_empty() => return Some(c),
            (None, '|' | '&' | ';') if before.is_empty() || ends_word => return Some(c),
            (None, '<' | '>') if matches!(before, "" | "1" | "2") => return Some(c),
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_split_as_a_shell_splits_them_and_then_expanded() {
        let command: Command =
            "d -m 'a | b' \"c > d\" e\\;  \\\n -c {dir}/f http://h:{port}/?a=1&b=2#x".parse().unwrap();
        let places = Places { port: 7, dir: "/my dir".into(), ..Places::default() };
        assert_eq!(
            command.expand(&places),
            ["d", "-m", "a | b", "c > d", "e;", "-c", "/my dir/f", "http://h:7/?a=1&b=2#x"]
        );
    }

    #[test]
    fn what_needs_a_shell_is_refused() {
        let all =
            ["a | b", "a >log", "a 2>&1", "a < f", "cd x && a", "a; b", "a &", "a $(b)", "a -t #", "A=1 a", "a\nb"];
        for text in all.into_iter().chain([r"a \ -b"]) {
            assert!(text.parse::<Command>().unwrap_err().contains("no shell"), "{text}");
        }
        assert!("a 'b".parse::<Command>().unwrap_err().contains("never closed"));
        assert!(" ".parse::<Command>().unwrap_err().contains("empty"));
    }
}

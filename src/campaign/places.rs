//! The placeholders `{port}`, `{port+N}`, `{port:NAME}`, `{dir}` and those for other paths. All other braces are the user's own.

use regex::{Captures, Regex};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

/// The greatest N in `{port+N}`.
const MAX_OFFSET: u16 = 99;

/// The placeholders that stand for a path which midfuzz provides.
const PATHS: &[&str] = &["file", "socket", "tty", "ca", "cert", "key"];

/// Braces with no brace inside. A `$` before them marks a variable of a shell or of nginx.
static BRACES: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\$?)\{([^{}]{1,64})\}").expect("a valid pattern"));

/// What the placeholders stand for in one worker.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Places {
    pub(crate) port: u16,
    pub(crate) ports: BTreeMap<String, u16>,
    pub(crate) dir: PathBuf,
    /// By the names in `PATHS`.
    pub(crate) paths: BTreeMap<&'static str, PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Placeholder<'a> {
    /// `{port}` is `{port+0}`.
    Port(u16),
    Named(&'a str),
    Dir,
    Path(&'a str),
}

impl Places {
    /// What is put in is not searched again. A port that was not reserved stays as it is written.
    pub(crate) fn expand(&self, text: &str) -> String {
        let expand = |found: &Captures| {
            let value = Placeholder::of(found).and_then(|placeholder| match placeholder {
                Placeholder::Port(offset) => self.port.checked_add(offset).map(|port| port.to_string()),
                Placeholder::Named(name) => self.ports.get(name).map(u16::to_string),
                Placeholder::Dir => Some(self.dir.display().to_string()),
                Placeholder::Path(name) => self.paths.get(name).map(|path| path.display().to_string()),
            });
            value.unwrap_or_else(|| found[0].to_owned())
        };
        BRACES.replace_all(text, expand).into_owned()
    }
}

impl<'a> Placeholder<'a> {
    fn of(found: &Captures<'a>) -> Option<Placeholder<'a>> {
        let (_, [dollar, inside]) = found.extract();
        Placeholder::parse(inside).filter(|_| dollar.is_empty())
    }

    /// From what stands between the braces.
    pub(super) fn parse(inside: &'a str) -> Option<Placeholder<'a>> {
        let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        match inside.split_at_checked(5) {
            _ if inside == "port" => Some(Placeholder::Port(0)),
            _ if inside == "dir" => Some(Placeholder::Dir),
            _ if PATHS.contains(&inside) => Some(Placeholder::Path(inside)),
            Some(("port+", offset)) => {
                offset.parse().ok().filter(|offset| *offset <= MAX_OFFSET).map(Placeholder::Port)
            }
            Some(("port:", name)) if !name.is_empty() && name.chars().all(in_name) => Some(Placeholder::Named(name)),
            _ => None,
        }
    }

    pub(super) fn all(text: &'a str) -> impl Iterator<Item = Placeholder<'a>> {
        BRACES.captures_iter(text).filter_map(|found| Placeholder::of(&found))
    }

    pub(super) fn is_port(self) -> bool {
        matches!(self, Placeholder::Port(_) | Placeholder::Named(_))
    }

    /// Whether it tells a program where to listen or to connect.
    pub(super) fn is_address(self) -> bool {
        self.is_port() || matches!(self, Placeholder::Path("socket" | "tty"))
    }
}

/// A message and a suggestion for the first braces in `text` that were surely meant as a placeholder, and are none.
pub(super) fn near_miss(text: &str) -> Option<(String, String)> {
    BRACES.captures_iter(text).find_map(|found| {
        let (whole, [dollar, inside]) = found.extract();
        if !dollar.is_empty() || Placeholder::parse(inside).is_some() || inside.contains(": ") {
            return None;
        }
        let head = inside.split(['+', '-', ':']).next()?.trim().to_lowercase();
        // The short names are too near to other words, so only their letter case is put right.
        let near =
            ["port", "dir", "file", "socket"].into_iter().find(|word| strsim::damerau_levenshtein(&head, word) <= 1);
        let meant =
            near.or_else(|| ["tty", "ca", "cert"].into_iter().find(|word| inside.eq_ignore_ascii_case(word)))?;
        let help = match meant {
            "port" if inside.contains(['+', '-', ':']) => {
                format!("write `{{port+N}}` with N up to {MAX_OFFSET}, or `{{port:NAME}}` with letters and digits")
            }
            _ => format!("did you mean `{{{meant}}}`?"),
        };
        Some((format!("unknown placeholder `{whole}`"), help))
    })
}

pub(super) fn port_needs<'a>(texts: impl Iterator<Item = &'a String>) -> (u16, Vec<String>) {
    let (mut greatest, mut names) = (0, BTreeSet::new());
    for placeholder in texts.flat_map(|text| Placeholder::all(text)) {
        match placeholder {
            Placeholder::Port(offset) => greatest = greatest.max(offset),
            Placeholder::Named(name) => _ = names.insert(name.to_owned()),
            Placeholder::Dir | Placeholder::Path(_) => {}
        }
    }
    (greatest, names.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_expand_and_other_braces_stay() {
        let places =
            Places { port: 4000, ports: [("ctl".into(), 5000)].into(), dir: "/s/{port}".into(), ..Places::default() };
        assert_eq!(places.expand("{port},{port+2},{port:ctl} {dir}/a"), "4000,4002,5000 /s/{port}/a");
        assert_eq!(places.expand(r#"server { listen {port}; } {"p":{port}}"#), r#"server { listen 4000; } {"p":4000}"#);
        for own in ["{}", "${port}", "{print $1}", r#"{"port":1}"#, "{é漢}", "{port"] {
            assert_eq!(places.expand(own), own);
            assert_eq!(near_miss(own), None);
        }
    }

    #[test]
    fn a_misspelled_placeholder_is_noticed() {
        for (typed, meant) in [("{prot}", "{port}"), ("{PORT}", "{port}"), ("{ port }", "{port}"), ("{dri}", "{dir}")] {
            assert_eq!(near_miss(typed).unwrap().1, format!("did you mean `{meant}`?"));
        }
        for typed in ["{port+}", "{port-1}", "{port+100}", "{port:}", "{port + 1}"] {
            assert!(near_miss(typed).unwrap().1.contains("{port+N}"), "{typed}");
        }
    }
}

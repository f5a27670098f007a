//! Addresses that are paths: a Unix socket or a serial line, and the clients that name the same path.

use super::address::Refusal;
use super::places::Placeholder;
use super::{Address, Campaign, Command, Port, Scheme};
use midfuzz_capturers::LineSettings;
use midfuzz_core::Side;
use midfuzz_core::text::suggest;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::Path;

/// What fits in a socket's address.
const MAX_ABSTRACT_NAME: usize = 107;
const PARITIES: [&str; 3] = ["none", "even", "odd"];

/// How a serial line is set.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Modes {
    baud: u32,
    bits: u8,
    odd_parity: Option<bool>,
    stop: u8,
}

impl Default for Modes {
    fn default() -> Modes {
        Modes { baud: 115_200, bits: 8, odd_parity: None, stop: 1 }
    }
}

impl Modes {
    pub(crate) fn settings(self) -> LineSettings {
        LineSettings { baud: self.baud, bits: self.bits, odd_parity: self.odd_parity, two_stop_bits: self.stop == 2 }
    }

    fn parse(query: &str) -> Result<Modes, Refusal> {
        let mut modes = Modes::default();
        for option in query.to_lowercase().split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let bad = |help: &str| (format!("`{value}` is no value for `{name}`"), format!("write {help}"));
            let small = |range: std::ops::RangeInclusive<u8>| value.parse().ok().filter(|it| range.contains(it));
            match name {
                "baud" => {
                    let rates = || LineSettings::rates().map(|rate| rate.to_string()).collect::<Vec<_>>().join(", ");
                    let rate = LineSettings::rates().find(|rate| value.parse() == Ok(*rate));
                    modes.baud = rate.ok_or_else(|| bad(&format!("one of {}", rates())))?;
                }
                "bits" => modes.bits = small(5..=8).ok_or_else(|| bad("5, 6, 7 or 8"))?,
                "stop" => modes.stop = small(1..=2).ok_or_else(|| bad("1 or 2"))?,
                "parity" => {
                    let at = PARITIES.iter().position(|word| value == *word || value == &word[..1]);
                    modes.odd_parity = [None, Some(false), Some(true)][at.ok_or_else(|| bad("none, even or odd"))?];
                }
                _ => {
                    return Err((
                        format!("unknown option `{name}`"),
                        suggest(name, ["baud", "parity", "bits", "stop"]),
                    ));
                }
            }
        }
        Ok(modes)
    }
}

/// The query of a URL, with what differs from the default.
impl fmt::Display for Modes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let usual = Modes::default();
        let options = [
            (self.baud != usual.baud).then(|| format!("baud={}", self.baud)),
            self.odd_parity.map(|odd| format!("parity={}", PARITIES[1 + usize::from(odd)])),
            (self.bits != usual.bits).then(|| format!("bits={}", self.bits)),
            (self.stop != usual.stop).then(|| format!("stop={}", self.stop)),
        ];
        let mut options = options.iter().flatten().enumerate();
        options.try_for_each(|(at, option)| write!(f, "{}{option}", if at == 0 { '?' } else { '&' }))
    }
}

/// `rest` is what follows `://`.
pub(super) fn parse(scheme: Scheme, rest: &str) -> Result<Address, Refusal> {
    let (path, query) = rest.split_once('?').filter(|_| scheme == Scheme::Serial).unwrap_or((rest, ""));
    let example = match scheme {
        Scheme::Serial => "write it as `serial:///dev/ttyUSB0?baud=9600` or `serial://{tty}`",
        _ => "write it as `unix:///run/daemon.sock`, `unix://@name` or `unix://{socket}`",
    };
    if matches!(path, "" | "@") || path.ends_with('/') || path.contains('\0') {
        return Err((format!("`{}` is not the path of a socket or a device", path.escape_debug()), example.into()));
    }
    if path.starts_with("~/") {
        return Err(("only a shell knows `~`".into(), "write the path in full".into()));
    }
    if path.strip_prefix('@').is_some_and(|name| name.len() > MAX_ABSTRACT_NAME) {
        return Err((format!("an abstract name has at most {MAX_ABSTRACT_NAME} bytes"), "choose a shorter one".into()));
    }
    let own = if scheme == Scheme::Serial { "tty" } else { "socket" };
    let whole = path == format!("{{{own}}}");
    if !whole && Placeholder::all(path).any(|placeholder| matches!(placeholder, Placeholder::Path(_))) {
        return Err((format!("`{path}` is not a path that midfuzz can pick"), example.into()));
    }
    let port = if Placeholder::all(path).next().is_some() { Port::Template(path.into()) } else { Port::Fixed(0) };
    Ok(Address { scheme, port, path: path.into(), modes: Modes::parse(query)?, ..Address::default() })
}

/// `word` with `new` wherever `old` stands in it as a whole path.
fn swap(word: &str, old: &str, new: &str) -> String {
    let (mut swapped, mut done) = (String::new(), 0);
    for (at, _) in word.match_indices(old) {
        let (before, after) = (&word[..at], &word[at + old.len()..]);
        let glued = before.len() == 2 && before.starts_with('-') && old.starts_with(['/', '{']);
        let starts = before.is_empty() || before.ends_with(['=', ':', ',', ' ', '"', '\'']) || before.ends_with("://");
        if (starts || glued) && (after.is_empty() || after.starts_with([',', ':', ';', '?', ' ', '"', '\''])) {
            swapped.extend([&word[done..at], new]);
            done = at + old.len();
        }
    }
    swapped + &word[done..]
}

impl Campaign {
    /// Whether these commands hold `{NAME}`, in their words or in one of `files` that they name.
    pub(crate) fn gives<'a>(&self, commands: impl IntoIterator<Item = &'a Command>, name: &str) -> bool {
        let holds = |text: &str| Placeholder::all(text).any(|placeholder| placeholder == Placeholder::Path(name));
        let in_file =
            |word: &str| self.files.iter().any(|(file, text)| holds(text) && word.contains(&format!("{{dir}}/{file}")));
        commands.into_iter().flat_map(Command::words).any(|word| holds(word) || in_file(word))
    }

    /// Whether `{NAME}` stands anywhere that a program could see it.
    pub(crate) fn mentions(&self, name: &str) -> bool {
        let commands = self.clients.iter().flat_map(super::Client::commands).chain(&self.target);
        let mut texts = commands.flat_map(Command::words).chain(self.files.values()).chain(self.env.values());
        texts.any(|text| Placeholder::all(text).any(|placeholder| placeholder == Placeholder::Path(name)))
    }

    /// Takes `connect` from a server's `{socket}` or `{tty}` if it is not given, and points clients that name the
    /// path of `connect` at midfuzz.
    pub(super) fn settle_paths(&mut self) {
        let server = if self.side() == Side::Client {
            self.server.as_ref().or(self.target.as_ref())
        } else {
            self.target.as_ref()
        };
        let has_port = |text: &String| Placeholder::all(text).any(Placeholder::is_port);
        let texts = server.into_iter().flat_map(Command::words).chain(self.files.values()).chain(self.env.values());
        if !self.written.origins.contains_key("connect") && !texts.into_iter().any(has_port) {
            let mut kinds = [(Scheme::Unix, "socket"), (Scheme::Serial, "tty")].into_iter();
            let kind = kinds.find(|(_, name)| self.gives(server, name));
            if let Some(Ok(address)) = kind.map(|(scheme, name)| parse(scheme, &format!("{{{name}}}"))) {
                self.connect = vec![address];
            }
        }
        let Some(address) = self.connect.first().filter(|address| !address.path.is_empty()) else { return };
        let own = if address.scheme == Scheme::Serial { "{tty}" } else { "{socket}" };
        let mut spellings = vec![address.path.clone()];
        if !address.path.starts_with(['@', '{']) {
            let full: std::path::PathBuf = self.folder.join(&address.path).components().collect();
            let near = full.strip_prefix(&self.folder).ok().map(|near| [near.to_owned(), Path::new(".").join(near)]);
            spellings.extend(near.into_iter().flatten().chain([full.clone()]).map(|path| path.display().to_string()));
        }
        let is_client = self.side() == Side::Client;
        let clients = self.clients.iter_mut().flat_map(|client| client.background.iter_mut().chain(&mut client.run));
        for command in clients.chain(self.target.as_mut().filter(|_| is_client)) {
            for word in &mut command.words[1..] {
                *word = spellings.iter().fold(word.clone(), |word, path| swap(&word, path, own));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_path_is_swapped() {
        for (word, swapped) in [
            ("/run/d.sock", "*"),
            ("--socket=/run/d.sock", "--socket=*"),
            ("-s/run/d.sock", "-s*"),
            ("unix:///run/d.sock?db=1", "unix://*?db=1"),
            ("echo hi | socat - UNIX:/run/d.sock,crlf", "echo hi | socat - UNIX:*,crlf"),
            ("/run/d.sock.pid", "/run/d.sock.pid"),
            ("/var/run/d.sock", "/var/run/d.sock"),
        ] {
            assert_eq!(swap(word, "/run/d.sock", "*"), swapped);
        }
    }

    #[test]
    fn the_modes_of_a_line_are_read_in_either_letter_case() {
        let settings = Modes::parse("Baud=9600&parity=E&bits=7&stop=2").unwrap().settings();
        assert_eq!(settings, LineSettings { baud: 9600, bits: 7, odd_parity: Some(false), two_stop_bits: true });
        assert!(Modes::parse("baud=9601").unwrap_err().1.contains("9600"));
        assert!(Modes::parse("buad=9600").unwrap_err().1.contains("baud"));
        for query in ["bits=9", "stop=0", "parity=mark", "parity", "baud="] {
            assert!(Modes::parse(query).is_err(), "{query}");
        }
    }
}

//! Hooks put in for the user: a copy of a C or C++ source in which each mark has become a hook, and a compiler
//! wrapper that builds from such copies. The source is not preprocessed, so one copy serves every configuration.
//! Hooks are put on existing lines, and every other byte stays as it is.

mod arguments;
mod code;
mod declaration;
mod lex;
mod mark;
mod outline;
mod place;
pub(crate) mod shim;
pub(crate) mod wrapper;

use crate::failure::Failure;
use lex::{Lexed, Span};
use midfuzz_core::text::SourceError;
use outline::Outline;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MOST_BYTES: u64 = 256 << 20;

/// Why a mark cannot become a hook, and what to try.
struct Problem(String, String);

fn problem<T>(message: impl Into<String>, help: impl Into<String>) -> Result<T, Problem> {
    Err(Problem(message.into(), help.into()))
}

pub(crate) struct Source {
    path: PathBuf,
    text: Vec<u8>,
    lexed: Lexed,
}

pub(crate) struct Instrumented {
    pub(crate) text: Vec<u8>,
    pub(crate) hooks: Vec<String>,
}

impl Source {
    pub(crate) fn read(path: &Path) -> Result<Source, Failure> {
        let unreadable = |why: String| Failure::Usage(format!("cannot read {}: {why}", path.display()));
        let about = std::fs::metadata(path).map_err(|error| unreadable(error.to_string()))?;
        if !about.is_file() || about.len() > MOST_BYTES {
            return Err(unreadable(format!("a source is a file of up to {} MiB", MOST_BYTES >> 20)));
        }
        let text = std::fs::read(path).map_err(|error| unreadable(error.to_string()))?;
        if text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff") {
            return Err(unreadable("it is UTF-16, which gcc and clang do not take; save it as UTF-8".into()));
        }
        Ok(Source::new(path, &text))
    }

    fn new(path: &Path, text: &[u8]) -> Source {
        // A compiler takes a byte-order mark only at the very start, where the copy has lines of its own.
        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).to_vec();
        Source { path: path.to_owned(), lexed: lex::lex(&text), text }
    }

    pub(crate) fn has_marks(&self) -> bool {
        !self.lexed.marks.is_empty()
    }

    fn error(&self, span: &Span, Problem(message, help): Problem) -> Failure {
        let decoded = |bytes| encoding_rs::UTF_8.decode_without_bom_handling(bytes).0;
        let span = decoded(&self.text[..span.start]).len()..decoded(&self.text[..span.end]).len();
        let (file, text) = (self.path.display().to_string(), decoded(&self.text).into());
        Failure::Source(SourceError { file, text, span, message, help: Some(help) })
    }

    /// The files named by `#include "..."` that lie beside this one, or else in one of `folders`.
    fn included<'a>(&'a self, folders: &'a [PathBuf]) -> impl Iterator<Item = (&'a Span, PathBuf)> {
        let folders = self.path.parent().into_iter().chain(folders.iter().map(PathBuf::as_path));
        self.lexed.includes.iter().filter_map(move |span| {
            let name = std::ffi::OsStr::from_bytes(&self.text[span.clone()]);
            Some((span, folders.clone().map(|folder| folder.join(name)).find(|path| path.is_file())?))
        })
    }

    /// Refuses a mark in an included file, which would otherwise be passed over in silence.
    pub(crate) fn check_included(&self, folders: &[PathBuf]) -> Result<(), Failure> {
        let mut waiting: Vec<_> = self.included(folders).map(|(_, path)| path).collect();
        let mut seen = std::collections::HashSet::from([self.path.canonicalize().ok()]);
        while let Some(path) = waiting.pop() {
            let Some(Ok(header)) = seen.insert(path.canonicalize().ok()).then(|| Source::read(&path)) else { continue };
            if let Some(mark) = header.lexed.marks.first() {
                let message = format!("this mark is in a file that {} includes", self.path.display());
                let help =
                    "mark the variable in the file that is compiled, or include midfuzz.h here and use MIDFUZZ_HOOK";
                return Err(header.error(&mark.span, Problem(message, help.into())));
            }
            waiting.extend(header.included(folders).map(|(_, path)| path));
        }
        Ok(())
    }

    /// `header` is how the copy names midfuzz.h.
    pub(crate) fn instrument(&self, header: &Path, cpp: bool) -> Result<Instrumented, Failure> {
        let outline = Outline::new(&self.text, &self.lexed, cpp);
        let (mut edits, mut hooks) = (Vec::<(Span, Vec<u8>)>::new(), Vec::new());
        for (nth, found) in self.lexed.marks.iter().enumerate() {
            let hook = mark::read(&found.text)
                .and_then(|mark| code::hook(&mark, &place::find(&outline, found, &mark)?, nth))
                .map_err(|problem| self.error(&found.span, problem))?;
            edits.push((hook.at..hook.at, hook.code.into()));
            edits.extend(hook.blanked.into_iter().chain(found.is_pragma.then(|| found.span.clone())).map(|span| {
                let blank = |byte: &u8| if b"\r\n".contains(byte) { *byte } else { b' ' };
                (span.clone(), self.text[span].iter().map(blank).collect())
            }));
            hooks.push(hook.name);
        }
        // The copy lies elsewhere, where the original's neighbours would not be found.
        for (span, path) in self.included(&[]) {
            let whole = std::path::absolute(&path).unwrap_or(path);
            edits.push((span.clone(), whole.as_os_str().as_bytes().to_vec()));
        }
        edits.sort_by_key(|(span, _)| (span.start, span.end));
        let escaped = self.path.as_os_str().as_bytes().iter().map(|&byte| match byte {
            b'"' | b'\\' | b'?' | ..b' ' => format!("\\{byte:03o}").into_bytes(),
            _ => vec![byte],
        });
        let name: Vec<u8> = escaped.flatten().collect();
        let mut text = [b"#include \"", header.as_os_str().as_bytes(), b"\"\n#line 1 \"", &name, b"\"\n"].concat();
        let mut done = 0;
        for (span, new) in edits {
            // Two marks may take away one `const`.
            if span.start >= done {
                text.extend([&self.text[done..span.start], &new].concat());
                done = span.end;
            }
        }
        text.extend(&self.text[done..]);
        Ok(Instrumented { text, hooks })
    }
}

/// Whether a file's name says C++, or C. `None` for any other file.
pub(crate) fn is_cpp(path: &Path) -> Option<bool> {
    let extension = path.extension()?.to_str()?;
    (extension == "c")
        .then_some(false)
        .or(["cc", "cp", "cxx", "cpp", "CPP", "c++", "C"].contains(&extension).then_some(true))
}

#[cfg(test)]
mod tests;

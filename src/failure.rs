//! Why midfuzz itself could not go on, as a message and an exit status. What a target does wrong is never one of these.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use midfuzz_core::text::{SourceError, inert};
use std::io::Write;
use std::process::ExitCode;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Failure {
    /// Bad usage, or a bad input with no line to point at.
    #[error("{0}")]
    Usage(String),
    /// A fault at a place in a file that the user wrote.
    #[error(transparent)]
    Source(#[from] SourceError),
    /// The run could not start or finish.
    #[error("{0}")]
    Start(String),
}

impl Failure {
    pub(crate) fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Failure::Usage(_) | Failure::Source(_) => 2,
            Failure::Start(_) => 3,
        })
    }

    /// The whole message, from `error:` on, with no last newline. Nothing in it can steer a terminal.
    pub(crate) fn render(&self) -> String {
        inert(&match self {
            Failure::Usage(message) | Failure::Start(message) => format!("error: {message}"),
            Failure::Source(error) => beside_source(error),
        })
    }
}

/// Tells what an imported file holds that midfuzz leaves out, a line for each.
pub(crate) fn warn(notes: &[SourceError]) {
    for note in notes {
        _ = writeln!(std::io::stderr(), "warning: {}", inert(&note.to_string()));
    }
}

fn beside_source(error: &SourceError) -> String {
    let text = &*error.text;
    let start = text.floor_char_boundary(error.span.start.min(text.trim_end().len()));
    let line_end = text[start..].find(['\r', '\n']).map_or(text.len(), |length| start + length);
    let end = text.floor_char_boundary(error.span.end.clamp(start, line_end));
    let snippet = Snippet::source(text).path(&error.file).annotation(AnnotationKind::Primary.span(start..end));
    let report = Level::ERROR.primary_title(&error.message).element(snippet);
    Renderer::plain().render(&[report.elements(error.help.iter().map(|help| Level::HELP.message(help)))])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str, span: std::ops::Range<usize>) -> Failure {
        let (message, help) = ("bad \x1b[2J".to_owned(), Some("try \x1b]0;x\x07".to_owned()));
        Failure::Source(SourceError { file: "c.yaml".into(), text: text.into(), span, message, help })
    }

    #[test]
    fn a_fault_in_a_file_is_shown_beside_its_line() {
        let shown = at("a: 1\r\nclinet: x\r\n", 6..12).render();
        for part in ["error: bad", "c.yaml:2:1", "2 | clinet: x", "^^^^^^", "help: try"] {
            assert!(shown.contains(part), "{part} is not in\n{shown}");
        }
    }

    #[test]
    fn any_span_of_any_text_renders_with_no_control_character() {
        for text in ["", "\n", "é\x1b[31m\u{202e}\r\n\t漢\u{9b}\rx", &"é".repeat(300)] {
            for start in (0..24).chain([text.len() + 5]) {
                for end in [0, start, start + 1, usize::MAX] {
                    let shown = at(text, start..end).render();
                    assert!(!shown.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']), "{shown:?}");
                }
            }
        }
        assert_eq!(Failure::Start("said \x1b[2J".into()).render(), "error: said \\u{1b}[2J");
    }
}

//! What a tree prints, in bounded memory, and the point in it at which a report of a fault begins.

use regex::bytes::Regex;
use std::sync::LazyLock;

const TAIL: usize = 16 << 10;
const UNTAKEN: usize = 1 << 20;
const REPORT: usize = 256 << 10;
/// No line that opens a report is longer.
const LINE: usize = 1024;

/// Lines that may open a report. The parsers in `fault` decide whether it is one.
static OPENING: LazyLock<Regex> = LazyLock::new(|| {
    let openings = [
        r"(ERROR|WARNING): \w+Sanitizer",
        r": runtime error: ",
        r"^thread '.* (panicked at|has overflowed)",
        r"^(panic|fatal error): ",
        r"^(Traceback \(most recent call|Exception in thread |Exception occurred during processing)",
        r"^(Task exception was never retrieved|Unhandled exception in )",
    ];
    Regex::new(&format!("(?m-u){}", openings.join("|"))).expect("the pattern is fixed")
});

#[derive(Default)]
pub(crate) struct Output {
    tail: Vec<u8>,
    untaken: Vec<u8>,
    /// From the line that opened a report.
    pub(crate) report: Option<Vec<u8>>,
    /// The last line, while it has no end.
    line: Vec<u8>,
}

impl Output {
    pub(crate) fn push(&mut self, bytes: &[u8], look_for_reports: bool) {
        keep_end(&mut self.tail, bytes, TAIL);
        keep_end(&mut self.untaken, bytes, UNTAKEN);
        if !look_for_reports {
            return;
        }
        self.line.extend(bytes);
        let line_start = |text: &[u8]| memchr::memrchr(b'\n', text).map_or(0, |at| at + 1);
        // What has gone on this long unjudged, and is still not a sanitizer's, must not hide a report that follows.
        self.report.take_if(|report| {
            report.len() >= REPORT
                && memchr::memmem::find(&self.line, b"Sanitizer: ").is_some()
                && memchr::memmem::find(report, b"Sanitizer: ").is_none()
        });
        match &mut self.report {
            Some(report) => report.extend(&bytes[..bytes.len().min(REPORT.saturating_sub(report.len()))]),
            None => {
                let opening = OPENING.find(&self.line).map(|found| line_start(&self.line[..found.start()]));
                self.report = opening.map(|start| self.line[start..].to_vec());
            }
        }
        self.line.drain(..line_start(&self.line).max(self.line.len().saturating_sub(LINE)));
    }

    /// The report proved to be none.
    pub(crate) fn dismiss_report(&mut self) {
        self.report = None;
        self.line.clear();
    }

    pub(crate) fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.untaken)
    }

    pub(crate) fn tail(&self) -> String {
        let mut tail = &self.tail[self.tail.len().saturating_sub(TAIL)..];
        if tail.len() == TAIL {
            tail = &tail[memchr::memchr(b'\n', &tail[..LINE]).map_or(0, |end| end + 1)..];
        }
        text(tail)
    }

    /// The tail; or, if a report's opening has scrolled out of it, the report's start.
    pub(crate) fn evidence(&self) -> String {
        self.report
            .as_ref()
            .filter(|report| report.len() > TAIL)
            .map_or_else(|| self.tail(), |report| text(&report[..TAIL]))
    }
}

pub(crate) fn text(bytes: &[u8]) -> String {
    midfuzz_core::text::inert(&String::from_utf8_lossy(bytes))
}

/// Keeps at least the last `size` bytes, and at most twice that.
fn keep_end(kept: &mut Vec<u8>, bytes: &[u8], size: usize) {
    kept.extend(bytes);
    if kept.len() > 2 * size {
        kept.drain(..kept.len() - size);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_is_found_however_its_bytes_arrive() {
        let printed = b"ready\n==7==ERROR: AddressSanitizer: SEGV\nmore\n";
        for size in 1..printed.len() {
            let mut output = Output::default();
            printed.chunks(size).for_each(|chunk| output.push(chunk, true));
            assert_eq!(output.report.as_deref(), Some(&printed[6..]), "in pieces of {size}");
        }
    }

    #[test]
    fn a_flood_keeps_its_end_in_bounded_memory() {
        let mut output = Output::default();
        output.push(b"panic: x\n", true);
        (0..100).for_each(|_| output.push(&[b'x'; 65536], true));
        output.push(b"\x1b[2Jend", true);
        assert!(output.tail().ends_with("\\u{1b}[2Jend"));
        assert!(output.tail.len() + output.line.len() + output.report.as_ref().unwrap().len() < 2 * REPORT);
        assert!(output.take().len() <= 2 * UNTAKEN);
    }
}

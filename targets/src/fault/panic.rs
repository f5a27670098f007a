//! Reading what Rust, Go, Python and Node print for a panic or an uncaught exception.

use super::{Blame, Fault, excerpt, pattern};
use crate::stack::{Site, file_name};
use midfuzz_core::finding::{Frame, Kind};

const WEAKNESSES: [(&str, u32); 9] = [
    ("out of bounds", 129),
    ("out of range", 129),
    ("nil pointer", 476),
    ("with overflow", 190),
    ("by zero", 369),
    ("stack overflow", 674),
    ("maximum recursion", 674),
    ("concurrent map", 362),
    ("assertion", 617),
];

fn site(function: Option<&str>, file: Option<&str>, line: Option<&str>) -> Site {
    let (function, file) = (function.map(excerpt), file.map(excerpt));
    Site {
        frame: Frame { function, file, line: line.and_then(|line| line.parse().ok()), ..Frame::default() },
        ..Site::default()
    }
}

fn fault(cause: &str, message: &str, sites: Vec<Site>) -> Fault {
    let cwe = WEAKNESSES.iter().find(|(words, _)| message.contains(words)).map_or(248, |&(_, cwe)| cwe);
    let blame = if cwe == 674 { Blame::Cycle } else { Blame::Point };
    Fault { cwe: Some(cwe), blame, ..Fault::new(Kind::Crash, cause, excerpt(message), sites) }
}

pub(super) fn rust(report: &str) -> Option<Fault> {
    let found = pattern!(
        r"(?m)^thread '.*panicked at (?:'(?<old>.*)', )?(?<file>[^\n:]+):(?<line>[0-9]+):[0-9]+(?::\n(?<new>.*))?"
    );
    let found = found.captures(report)?;
    let trace = report[found.get(0)?.end()..].split("\nnote: ").next()?;
    let frames =
        pattern!(r"(?m)^ +[0-9]+: (?:0x[0-9a-f]+ - )?(.+)(?:\n +at (.+):([0-9]+):[0-9]+)?").captures_iter(trace);
    let text = |found: Option<regex::Match<'_>>| found.map(|found| found.as_str().to_owned());
    let mut sites: Vec<Site> = frames
        .map(|frame| site(Some(&frame[1]), text(frame.get(2)).as_deref(), text(frame.get(3)).as_deref()))
        .collect();

    // The message has the line even where the program has no debug information.
    let at = site(None, Some(&found["file"]), Some(&found["line"]));
    if at.is_own() {
        match sites.iter_mut().find(|site| site.is_own()) {
            Some(first) if first.frame.line.is_none() => {
                (first.frame.file, first.frame.line) = (at.frame.file, at.frame.line)
            }
            Some(_) => {}
            None => sites.insert(0, at),
        }
    }
    Some(fault("panic", found.name("new").or(found.name("old")).map_or("", |message| message.as_str()), sites))
}

pub(super) fn go(report: &str) -> Option<Fault> {
    let found = pattern!(r"(?m)^(panic|fatal error): (.+)").captures(report)?;
    let (_, goroutines) = report[found.get(0)?.end()..].split_once("\ngoroutine ")?;
    let trace = goroutines.split("\n\n").next()?;
    let frames = pattern!(r"(?m)^(.+)\(.*\)\n\t(.+):([0-9]+)").captures_iter(trace);
    let sites = frames
        .filter(|frame| &frame[1] != "panic")
        .map(|frame| site(Some(&frame[1]), Some(&frame[2]), Some(&frame[3])));
    let cause = if &found[2] == "stack overflow" { &found[2] } else { &found[1] };
    Some(fault(cause, &found[2], sites.collect()))
}

/// Programs also print the tracebacks of exceptions that they handle. One counts if it is the last words of a process
/// that died, or if the standard library says that it ended a thread, a task or a request.
pub(super) fn python(report: &str, died: bool) -> Option<Fault> {
    const OPENING: &str = "Traceback (most recent call last):\n";
    // A server may well lose its connection to a fuzzer.
    const LOST_PEER: [&str; 3] = ["BrokenPipeError", "ConnectionResetError", "ConnectionAbortedError"];
    let escaped = pattern!(
        r"(?m)^(Exception in thread |Exception occurred during proc|Task exception was never|Unhandled exception in )"
    );
    // Of a chain of exceptions, the last is the one that escaped.
    let (before, trace) = report.rsplit_once(OPENING)?;
    let mut lines = trace.lines().skip_while(|line| line.starts_with(' '));
    let message = lines.next()?;
    let name = message.split(':').next().filter(|name| !name.contains(' '))?;
    let is_last = lines.nth(3).is_none();
    if !(died && is_last || escaped.is_match(before) && !LOST_PEER.contains(&name)) {
        return None;
    }
    let frames = pattern!(r#"(?m)^  File "(.+)", line ([0-9]+), in (.+)"#).captures_iter(trace);
    let mut sites: Vec<Site> = frames
        .map(|frame| {
            let function = format!("{}.{}", file_name(&frame[1]).trim_end_matches(".py"), &frame[3]);
            site(Some(&function), Some(&frame[1]), Some(&frame[2]))
        })
        .collect();
    sites.reverse();
    Some(fault(&excerpt(name), message, sites))
}

/// The uncaught exception with which `output` ends. Node exits with one status and one native stack for them all.
pub(crate) fn node(output: &str) -> Option<Fault> {
    let (report, _) = output.trim_end().rsplit_once("\n\nNode.js v").filter(|(_, version)| !version.contains('\n'))?;
    // The source line comes first, with a mark under it.
    let report = report.rsplit_once("^\n").map_or(report, |(_, report)| report);
    let found = pattern!(r"(?m)^(\w+)(?: \[\w+\])?(?::.*)?$").captures(report)?;
    let frames = pattern!(r"(?m)^ +at (?:(.+?) \()?(.+):([0-9]+):[0-9]+\)?(?: \{)?$").captures_iter(report);
    let sites = frames.filter(|frame| !frame[2].starts_with("node:")).map(|frame| {
        let name = frame.get(1).and_then(|name| name.as_str().split(" [as ").next()?.rsplit(['.', ' ']).next());
        let module = file_name(&frame[2]).split('.').next().unwrap_or_default();
        let function =
            name.filter(|name| *name != "<anonymous>").map_or(module.into(), |name| format!("{module}.{name}"));
        site(Some(&function), Some(&frame[2]), Some(&frame[3]))
    });
    Some(fault(&excerpt(&found[1]), &found[0], sites.collect()))
}

#[cfg(test)]
mod tests {
    use super::node;

    #[test]
    fn an_exception_that_ends_node_is_named_by_its_line_in_the_script() {
        let output = "node:internal/errors:541\n      throw error;\n      ^\n\n\
            RangeError [ERR_OUT_OF_RANGE]: The value of \"offset\" is out of range.\n    \
            at Buffer.readUInt8 (node:internal/buffer:254:5)\n    at Socket.take [as on] (/srv/kv.js:12:7)\n    \
            at /srv/kv.js:30:1 {\n  code: 'ERR_OUT_OF_RANGE'\n}\n\nNode.js v20.1.0\n";
        let symptom = node(output).unwrap().into_symptom(String::new());
        assert_eq!((&*symptom.signature, symptom.stack.len()), ("RangeError in kv.take:12", 2));
        assert!(node(&format!("{output}restarted\n")).is_none());
    }
}

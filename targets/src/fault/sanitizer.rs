//! Reading the reports of AddressSanitizer, LeakSanitizer, MemorySanitizer, ThreadSanitizer and UBSan.

use super::{Blame, Fault, excerpt, pattern};
use crate::stack::{Modules, Site};
use midfuzz_core::finding::{Frame, Kind};

/// One bad index or length gives any of these, depending on where it happens to land.
const BAD_ACCESS: [&str; 8] = [
    "buffer-overflow",
    "buffer-underflow",
    "-param-overlap",
    "negative-size-param",
    "unknown-crash",
    "use-after",
    "SEGV",
    "BUS",
];

/// Words of UBSan's messages, and the names that it gives to their checks.
const UNDEFINED: [(&str, &str); 15] = [
    ("unsigned integer overflow", "unsigned-integer-overflow"),
    ("signed integer overflow", "signed-integer-overflow"),
    ("negation of", "signed-integer-overflow"),
    ("division by zero", "integer-divide-by-zero"),
    ("division of", "signed-integer-overflow"),
    ("shift", "invalid-shift"),
    ("out of bounds", "out-of-bounds-index"),
    ("misaligned", "misaligned-pointer-use"),
    ("null pointer", "null-pointer-use"),
    ("insufficient space", "insufficient-object-size"),
    ("not a valid value", "invalid-value-load"),
    ("outside the range", "float-cast-overflow"),
    ("implicit conversion", "implicit-conversion"),
    ("variable length array", "non-positive-vla-index"),
    ("overflowed", "pointer-overflow"),
];

const WEAKNESSES: [(&str, u32); 21] = [
    ("heap-buffer-overflow", 122),
    ("stack-buffer-overflow", 121),
    ("buffer-underflow", 124),
    ("buffer-overflow", 787),
    ("use-after-free", 416),
    ("use-after", 825),
    ("double-free", 415),
    ("bad-free", 590),
    ("mismatch", 762),
    ("stack-overflow", 674),
    ("uninitialized", 457),
    ("data-race", 362),
    ("lock-order", 833),
    ("memory-leak", 401),
    ("integer-overflow", 190),
    ("divide-by-zero", 369),
    ("FPE", 369),
    ("shift", 1335),
    ("out-of-bounds", 129),
    ("null-pointer", 476),
    ("allocation-size", 789),
];

pub(super) fn parse(report: &str, modules: &mut Modules) -> Option<Fault> {
    let opening = pattern!(concat!(
        r"(?m)(?:==[0-9]+== ?(?:ERROR|WARNING)|^WARNING): [A-Za-z]+Sanitizer: (?<what>.+)",
        r"|^(?<file>[^ :\n]+):(?<line>[0-9]+)(?::[0-9]+)?: runtime error: (?<undefined>.+)",
    ));
    // A sanitizer also warns that it returned null for a large allocation, and then goes on.
    let found = opening.captures_iter(report).find(|found| !found[0].contains("failed to allocate"))?;
    let body = &report[found.get(0)?.end()..];
    let body = body.split_once("\nSUMMARY: ").map_or(body, |(body, _)| body);
    let mut stacks = stacks(body, modules);

    let (cause, said) = match (found.name("what"), found.name("undefined")) {
        (Some(what), _) => (cause(what.as_str()), what.as_str()),
        (_, message) => {
            let message = message?.as_str();
            let name = UNDEFINED.iter().find(|(words, _)| message.contains(words));
            if stacks.is_empty() {
                let (file, line) = (Some(found["file"].to_owned()), found["line"].parse().ok());
                stacks.push(vec![Site { frame: Frame { file, line, ..Frame::default() }, ..Site::default() }]);
            }
            (name.map_or("undefined-behavior", |(_, name)| name).to_owned(), message)
        }
    };
    // Either side of a race may be the one that is reported first.
    stacks.truncate(if cause == "data-race" { 2 } else { 1 });
    let sites = stacks.into_iter().min_by_key(|sites| sites.iter().find(|site| site.is_own()).map(Site::point));

    let access = pattern!(r"(?m)^(READ|WRITE) of size [0-9]+").find(body).map(|access| access.as_str());
    let leak =
        pattern!(r"(?m)^(Direct|Indirect) leak of [0-9]+ byte").find(body).map(|leak| format!("{}s", leak.as_str()));
    let said = excerpt(said.split(" at pc ").next()?.split(" (pc ").next()?.split(" (pid=").next()?);
    let detail = access.or(leak.as_deref()).map_or_else(|| said.clone(), |more| format!("{said}: {more}"));
    let cwe = match WEAKNESSES.iter().find(|(words, _)| cause.contains(words)) {
        Some((_, 121 | 122 | 124 | 787)) if access.is_some_and(|access| access.starts_with("READ")) => Some(125),
        Some(&(_, cwe)) => Some(cwe),
        None if body.contains("points to the zero page") => Some(476),
        None => Some(if found.name("undefined").is_some() { 758 } else { 119 }),
    };
    let family = BAD_ACCESS.iter().any(|words| cause.contains(words)).then_some("bad memory access");
    let blame = if cause == "stack-overflow" { Blame::Cycle } else { Blame::Point };
    Some(Fault { cwe, family, blame, ..Fault::new(Kind::Sanitizer, cause, detail, sites.unwrap_or_default()) })
}

/// A report of leaks as one report for each place. Blocks that only leaked blocks point to follow from those.
pub(crate) fn split_leaks(report: &str) -> Vec<String> {
    let Some(opening) = report.lines().find(|line| line.contains("LeakSanitizer: detected memory leaks")) else {
        return Vec::new();
    };
    let kind = if report.contains("\nDirect leak of ") { "Direct leak of " } else { "Indirect leak of " };
    let blocks = report.split("\n\n").map(str::trim_start).filter(|block| block.starts_with(kind));
    blocks.map(|block| format!("{opening}\n\n{block}\n")).collect()
}

/// The name at the start of a report's first line, without its addresses and sizes.
fn cause(what: &str) -> String {
    let renamed = [
        ("detected memory leaks", "memory-leak"),
        ("attempting double-free", "double-free"),
        ("attempting free", "bad-free"),
        ("requested allocation size", "allocation-size-too-big"),
    ];
    if let Some((_, name)) = renamed.iter().find(|(words, _)| what.starts_with(words)) {
        return (*name).to_owned();
    }
    let words = what.split([':', '(']).next().unwrap_or(what).split_whitespace();
    let words =
        words.take_while(|word| !["on", "at", "in"].contains(word) && !word.starts_with(|c: char| c.is_ascii_digit()));
    excerpt(&words.take(5).collect::<Vec<_>>().join("-"))
}

fn stacks(body: &str, modules: &mut Modules) -> Vec<Vec<Site>> {
    let mut stacks: Vec<Vec<Site>> = Vec::new();
    for (number, frame) in body.lines().filter_map(numbered) {
        if number == "0" {
            if stacks.len() == 2 {
                break;
            }
            stacks.push(Vec::new());
        }
        if let Some(stack) = stacks.last_mut() {
            stack.extend(
                by_address(frame, modules).or_else(|| by_name(frame).map(|site| vec![site])).unwrap_or_default(),
            );
        }
    }
    stacks
}

/// The number and the rest of a line such as `    #1 0x55d0 (/bin/x+0x11c9)`.
fn numbered(line: &str) -> Option<(&str, &str)> {
    line.trim_start().strip_prefix('#')?.split_once(' ').filter(|(number, _)| number.parse::<u32>().is_ok())
}

fn by_address(frame: &str, modules: &mut Modules) -> Option<Vec<Site>> {
    let (before, after) = frame.rsplit_once("+0x")?;
    let address = u64::from_str_radix(after.split_once(')')?.0, 16).ok()?;
    let module = &before[before.find("(/").or(before.rfind('('))? + 1..];
    // ThreadSanitizer gives a module's name without its folder.
    let path = if module.starts_with('/') { Some(module.to_owned()) } else { modules.path_of(module) };
    Some(modules.sites(path.as_deref().unwrap_or(module), address))
}

/// A frame that the sanitizer named itself: `0x55d0 in parse /src/x.c:12:3`.
fn by_name(frame: &str) -> Option<Site> {
    let found = pattern!(r"^(?:0x[0-9a-f]+ +in )?(.+) ([^ :]+)(?::([0-9]+))?(?::[0-9]+)?$").captures(frame)?;
    let (function, file) = (Some(found[1].to_owned()), Some(found[2].to_owned()));
    let line = found.get(3).and_then(|line| line.as_str().parse().ok());
    Some(Site { frame: Frame { function, file, line, ..Frame::default() }, ..Site::default() })
}

/// The output with function and line added to each frame that a sanitizer gave only as an address.
pub(crate) fn name_frames(output: &str, modules: &mut Modules) -> String {
    let mut name = |line: &str| {
        let (_, frame) = numbered(line).filter(|(_, frame)| !frame.contains(" in "))?;
        let site = by_address(frame, modules)?.into_iter().next().filter(|site| site.frame.function.is_some())?;
        Some(format!("{} in {}\n", line.split(" (BuildId").next()?.trim_end(), site.frame))
    };
    output.split_inclusive('\n').map(|line| name(line).unwrap_or_else(|| line.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_that_the_sanitizer_symbolized_is_read_too() {
        let report = "==9==ERROR: AddressSanitizer: heap-buffer-overflow on address 0x60 at pc 0x1 bp 0x2 sp 0x3\n\
            READ of size 4 at 0x60 thread T0\n    #0 0x1 in __asan_memcpy ../asan.cpp:22\n    \
            #1 0x2 in Reader::next(int, char*) /src/reader.cc:12:3\n\nSUMMARY: AddressSanitizer: x\n";
        let symptom = parse(report, &mut Modules::default()).unwrap().into_symptom(String::new());
        assert_eq!(symptom.signature, "bad memory access in Reader::next:12");
        assert_eq!((symptom.cause.as_str(), symptom.cwe), ("heap-buffer-overflow", Some(125)));
    }

    #[test]
    fn a_log_line_that_only_resembles_a_report_is_none() {
        for line in ["script: runtime error: no such name\n", "client said ERROR: AddressSanitizer: hello\n"] {
            assert!(parse(line, &mut Modules::default()).is_none(), "{line}");
        }
    }
}

//! A process that ended by a signal or an exit, and what its stack and last words say of the reason.

use super::{Blame, Fault, excerpt};
use crate::Exit;
use crate::stack::{End, Stack};
use midfuzz_core::finding::Kind;

#[derive(Clone)]
pub(crate) struct Death {
    pub(crate) exit: Exit,
    /// The process's name.
    pub(crate) who: String,
    /// The address that could not be used, where the processor tells it.
    pub(crate) address: Option<u64>,
    pub(crate) stack: Stack,
}

/// What C and C++ libraries print before they abort: the words, then the cause, weakness and blame.
const LAST_WORDS: [(&str, &str, u32, Blame); 19] = [
    ("stack smashing detected", "stack smashing", 121, Blame::Function),
    ("buffer overflow detected", "buffer overflow", 120, Blame::Point),
    ("%n in writable segment", "format string", 134, Blame::Point),
    ("invalid %N$ use", "format string", 134, Blame::Point),
    ("double free detected", "double free", 415, Blame::Point),
    ("double free or corruption (fasttop)", "double free", 415, Blame::Point),
    ("double free or corruption (top)", "double free", 415, Blame::Point),
    ("double free or corruption (!prev)", "double free", 415, Blame::Point),
    // Which check notices a damaged heap, and in which call, depends on the size of the damage.
    ("double free or corruption", "heap corruption", 122, Blame::Function),
    ("free(): ", "heap corruption", 122, Blame::Function),
    ("alloc(): ", "heap corruption", 122, Blame::Function),
    ("munmap_chunk(): ", "heap corruption", 122, Blame::Function),
    ("malloc_consolidate(): ", "heap corruption", 122, Blame::Function),
    ("malloc assertion failure", "heap corruption", 122, Blame::Function),
    ("corrupted size vs. prev_size", "heap corruption", 122, Blame::Function),
    ("corrupted double-linked list", "heap corruption", 122, Blame::Function),
    (": Assertion `", "assertion failure", 617, Blame::Point),
    ("Assertion failed: ", "assertion failure", 617, Blame::Point),
    ("terminate called ", "uncaught exception", 248, Blame::Point),
];

/// What the program gave to the hook shim's `midfuzz_fail`, if that is why it aborts. A daemon may have printed nothing.
fn failed_check(output: &str, stack: &Stack) -> Option<String> {
    let said = output.lines().rev().take(4).find_map(|line| line.strip_prefix("midfuzz_fail: ")).map(excerpt);
    let is_called = || stack.sites().iter().any(|site| site.frame.function.as_deref() == Some("midfuzz_fail"));
    said.or_else(|| is_called().then(String::new))
}

impl Death {
    /// With no stack, as when the process was not traced.
    pub(crate) fn unseen(exit: Exit, who: String) -> Death {
        Death { exit, who, address: None, stack: Stack::default() }
    }

    pub(crate) fn explain(&self, output: &str) -> Fault {
        let Death { exit, who, address, stack } = self;
        let detail = match (exit, address) {
            (Exit::Code(_), _) => format!("{who} ended with {exit}"),
            (_, Some(address)) => format!("{who} got {exit} at address {address:#x}"),
            (_, None) => format!("{who} got {exit}"),
        };
        let mut fault = Fault::new(Kind::Crash, exit.to_string(), detail, stack.sites());
        let mut call =
            |cause: &str, cwe, blame| (fault.cause, fault.cwe, fault.blame) = (cause.into(), Some(cwe), blame);
        let bad_access = matches!(exit, Exit::Signal(libc::SIGSEGV | libc::SIGBUS | libc::SIGILL));
        let last_words = output
            .lines()
            .rev()
            .take(4)
            .find_map(|line| LAST_WORDS.iter().find(|(words, ..)| line.contains(words)).map(|known| (line, known)));

        match (*exit, last_words) {
            _ if bad_access && address.is_some_and(|address| stack.guard.contains(&address)) => {
                call("stack overflow", 674, Blame::Cycle);
            }
            _ if bad_access && let Some(sites) = address.and_then(|address| stack.overrun(address)) => {
                call("stack smashing", 121, Blame::Last);
                fault.sites = sites;
            }
            _ if bad_access && stack.end == End::Smashed => call("stack smashing", 121, Blame::Last),
            (Exit::Signal(libc::SIGABRT), _) if let Some(why) = failed_check(output, stack) => {
                // Numbers in the program's words may vary with the input.
                let cause = super::pattern!(r"\b(0x[0-9a-fA-F]+|[0-9]+)\b").replace_all(&why, "N");
                call(format!("failed check: {cause}").trim_end_matches([':', ' ']), 617, Blame::Point);
                fault.detail = format!("{who} called midfuzz_fail({why:?})");
            }
            (Exit::Signal(libc::SIGABRT), Some((line, &(_, cause, cwe, blame)))) => {
                call(cause, cwe, blame);
                fault.detail = excerpt(line);
                // With no stack, the asserted expression is all that tells one assertion from another.
                if let Some((_, claim)) = line.split_once(": Assertion `").filter(|_| fault.sites.is_empty()) {
                    fault.cause = format!("assertion `{}` failed", excerpt(claim.trim_end_matches("' failed.")));
                }
            }
            (Exit::Signal(libc::SIGABRT), None) => {
                // A daemon may have closed the standard error to which these would have said so.
                let through = |name: &str| fault.sites.iter().any(|site| site.frame.function.as_deref() == Some(name));
                if through("__stack_chk_fail") {
                    call("stack smashing", 121, Blame::Function);
                } else if through("__assert_fail") {
                    call("assertion failure", 617, Blame::Point);
                } else if through("__chk_fail") {
                    call("buffer overflow", 120, Blame::Point);
                } else {
                    call("SIGABRT", 617, Blame::Decision);
                }
            }
            (Exit::Signal(libc::SIGSEGV), _) => {
                fault.cwe = Some(if address.is_some_and(|at| at < 4096) { 476 } else { 119 })
            }
            (Exit::Signal(libc::SIGBUS), _) => fault.cwe = Some(119),
            (Exit::Signal(libc::SIGFPE), _) => fault.cwe = Some(369),
            (Exit::Code(_), _) => fault.blame = Blame::Decision,
            _ => {}
        }
        fault
    }
}

//! Short names for the weaknesses (CWE) that algorithms look for and symptoms show.

pub(super) fn name(cwe: u32) -> Option<&'static str> {
    Some(match cwe {
        20 => "improper input validation",
        22 => "path traversal",
        119 => "access outside a buffer",
        120 => "buffer copy without a size check",
        121 => "stack buffer overflow",
        122 => "heap buffer overflow",
        125 => "out-of-bounds read",
        129 => "unchecked array index",
        130 => "length that disagrees with its data",
        134 => "format string from outside",
        190 => "integer overflow",
        191 => "integer underflow",
        195 => "signed to unsigned conversion",
        248 => "uncaught exception",
        362 => "race condition",
        369 => "division by zero",
        400 => "uncontrolled use of resources",
        401 => "memory leak",
        404 => "improper release of a resource",
        415 => "double free",
        416 => "use after free",
        457 => "use of an uninitialised variable",
        476 => "null pointer dereference",
        613 => "session that does not expire",
        617 => "reachable assertion",
        674 => "uncontrolled recursion",
        696 => "steps in the wrong order",
        770 => "allocation without a limit",
        787 => "out-of-bounds write",
        789 => "allocation of an excessive size",
        833 => "deadlock",
        835 => "infinite loop",
        837 => "action allowed more than once",
        841 => "order of steps not enforced",
        _ => return None,
    })
}

/// What usually mends it.
pub(super) fn advice(cwe: Option<u32>) -> &'static str {
    match cwe.unwrap_or_default() {
        119..=122 | 125 | 129 | 130 | 193 | 787 | 805 | 823 => {
            "Check each length, count and index from the peer against the buffer and the bytes received, before using it."
        }
        22 => "Resolve the name to a canonical path, and refuse one that is outside the served folder.",
        134 => "Pass text from the peer as an argument, never as the format.",
        190 | 191 | 195 | 369 | 681 => "Check the number's range, and its sign and zero, before any arithmetic.",
        248 | 617 => {
            "Treat bad input as an error to answer, and keep assertions and panics for the program's own faults."
        }
        362 | 833 => "Review which lock guards this state, and the order in which locks are taken on error paths.",
        400 | 770 | 789 => "Set a limit on what one peer may ask for, and check it before allocating.",
        401 | 404 | 775 => "Release the resource on every path, the error paths included.",
        415 | 416 => "Give the object one owner, and clear each pointer to it when it is freed.",
        457 | 476 => "Handle the case in which the value is missing or empty.",
        613 | 696 | 837 | 841 => "Check the session's state before acting on the message, and refuse it in any other.",
        674 => "Limit the depth of nesting.",
        835 => "Make sure that each turn of the loop consumes input, or bound the number of turns.",
        _ => "Validate the changed field where it is read, and refuse the message if it does not fit.",
    }
}

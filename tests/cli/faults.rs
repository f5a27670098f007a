//! Planted faults of every kind: each gives one finding that replays, and its mended build gives none.

use crate::support::{Bench, client, daemon_built_with};
use serde_json::{Value, json};

const ASAN: &str = "-fsanitize=address";

#[derive(Default)]
struct Planted {
    /// What the client sends, and the algorithm that is tried on its words.
    line: &'static str,
    algorithm: &'static str,
    flags: &'static str,
    options: &'static [&'static str],
    campaign: Option<Value>,
    /// Where it shows depends on the address layout.
    wanders: bool,
}

fn planted(line: &'static str, algorithm: &'static str) -> Planted {
    Planted { line, algorithm, ..Planted::default() }
}

impl Planted {
    #[track_caller]
    fn gives(self, kind: &str, title: &str) -> Value {
        let faulty = daemon_built_with("faults", self.flags, self.options);
        let mended = daemon_built_with("faults", &format!("{} -DMENDED", self.flags), self.options);
        let bench = Bench::aimed(faulty, client(&[self.line]), self.algorithm);
        bench.amend(self.campaign.unwrap_or(json!({})));
        let finding = bench.run("").proves(kind, title);
        let again = bench.replays("F1");
        assert!(self.wanders || again.json()["symptom"]["signature"] == finding["signature"], "{again}");

        let regressed = bench.midfuzz(&format!("regress run --json --target {mended}")).exits(0);
        assert_eq!(regressed.json()["findings"][0]["status"], "fixed", "{regressed}");
        let [] = bench.amend(json!({"target": mended})).run_into("mended", "").finds();
        bench.leaves_no_process();
        finding
    }
}

fn null_dereference() -> Planted {
    planted("OPTION a=b", "empty")
}

fn short_hangs() -> Option<Value> {
    Some(json!({"timeouts": {"hang": "400ms", "reply": "300ms"}}))
}

#[test]
fn a_null_dereference_is_one_finding() {
    assert_eq!(null_dereference().gives("crash", "SIGSEGV in set_option")["cwe"], 476);
}

#[test]
fn a_smashed_stack_is_one_finding_with_a_canary() {
    Planted { flags: "-fstack-protector-all", ..planted("NAME bob", "buffer") }.gives("crash", "in set_name");
}

#[test]
fn a_smashed_stack_is_one_finding_without_a_canary() {
    // These overwrite the whole return address. With only a part of it gone, the daemon may do anything at all.
    let words: Vec<String> = (100..300).step_by(25).chain([1024, 4096, 8000]).map(|size| "A".repeat(size)).collect();
    let campaign = Some(json!({"dictionary": words}));
    let fault = Planted { flags: "-fno-stack-protector", wanders: true, campaign, ..planted("NAME bob", "dictionary") };
    let finding = fault.gives("crash", "stack smashing");
    assert!(finding["threshold"].as_str().is_some_and(|text| text.starts_with("length of NAME")), "{finding}");
}

#[test]
fn a_heap_overflow_is_one_finding_with_its_exact_length() {
    let fault = Planted { flags: ASAN, ..planted("TITLE hello", "buffer") };
    let finding = fault.gives("sanitizer", "heap-buffer-overflow in set_title");
    let threshold = finding["threshold"].as_str().unwrap_or_default();
    assert!(
        threshold.starts_with("length of TITLE") && threshold.ends_with("passes at 255, fails at 256"),
        "{finding}"
    );
}

#[test]
fn a_use_after_free_is_one_finding() {
    Planted { flags: ASAN, ..planted("RENAME a.txt", "traversal") }.gives("sanitizer", "use-after-free in rename_file");
}

#[test]
fn a_double_free_is_one_finding() {
    Planted { flags: ASAN, ..planted("DELETE a.txt", "traversal") }.gives("sanitizer", "double-free in delete_file");
}

#[test]
fn a_double_free_is_one_finding_without_a_sanitizer() {
    planted("DELETE a.txt", "traversal").gives("crash", "in delete_file");
}

#[test]
fn a_leak_is_found_beside_a_larger_one_that_every_start_has() {
    Planted { flags: ASAN, options: &["untidy"], ..planted("TAG blue", "empty") }.gives("sanitizer", "in add_tag");
}

#[test]
fn a_leak_is_one_finding() {
    assert_eq!(Planted { flags: ASAN, ..planted("TAG blue", "empty") }.gives("sanitizer", "in add_tag")["cwe"], 401);
}

#[test]
fn a_signed_overflow_is_one_finding_although_the_daemon_lives_on() {
    let fault = Planted { flags: "-fsanitize=undefined", ..planted("WAIT 30", "number") };
    let finding = fault.gives("sanitizer", "overflow in set_wait");
    assert!(finding["threshold"].to_string().contains("passes at 2147483, fails at 2147484"), "{finding}");
}

#[test]
fn a_division_by_zero_is_one_finding() {
    assert_eq!(planted("SHARE 4", "integer").gives("crash", "SIGFPE in share")["cwe"], 369);
}

#[test]
fn a_failed_assertion_is_one_finding_with_its_exact_number() {
    let finding = planted("SEEK 5", "number").gives("crash", "assertion failure in seek_to");
    let threshold = finding["threshold"].as_str().unwrap_or_default();
    assert!(
        threshold.starts_with("value of SEEK") && threshold.ends_with("passes at 7776, fails at 7777"),
        "{finding}"
    );
}

#[test]
fn unbounded_recursion_is_one_finding() {
    planted("GROUP (a)", "nesting").gives("crash", "stack overflow in depth_of");
}

#[test]
fn a_format_string_is_one_finding() {
    planted("NOTE hello", "format-string").gives("crash", "in note");
}

#[test]
fn a_busy_loop_is_one_finding() {
    Planted { campaign: short_hangs(), ..planted("STEP 3", "integer") }.gives("hang", "busy loop in walk");
}

#[test]
fn a_busy_loop_in_a_forked_child_is_one_finding() {
    let fault = Planted { campaign: short_hangs(), options: &["fork"], ..planted("STEP 3", "integer") };
    fault.gives("hang", "busy loop in walk");
}

#[test]
fn a_deadlock_is_one_finding() {
    let fault = Planted { campaign: short_hangs(), ..planted("LOCK 3", "integer") };
    assert_eq!(fault.gives("hang", "blocked in lock_row")["cwe"], 833);
}

#[test]
fn a_deadlock_in_a_thread_or_a_forked_child_is_one_finding() {
    for options in [&["threads"], &["fork"]] {
        Planted { campaign: short_hangs(), options, ..planted("LOCK 3", "integer") }
            .gives("hang", "blocked in lock_row");
    }
}

#[test]
fn runaway_memory_is_one_finding() {
    let campaign = Some(json!({"limits": {"memory": "32MB"}}));
    Planted { campaign, ..planted("SPLIT 10", "integer") }.gives("resource", "runaway memory");
}

#[test]
fn a_descriptor_leak_is_one_finding() {
    let campaign = Some(json!({"limits": {"descriptors": 40}}));
    Planted { campaign, ..planted("OPEN 4", "integer") }.gives("resource", "too many descriptors");
}

#[test]
fn an_exit_is_one_finding() {
    planted("MODE 1", "number").gives("crash", "exit status 2");
}

#[test]
fn a_crash_in_a_thread_is_one_finding() {
    Planted { options: &["threads"], ..null_dereference() }.gives("crash", "SIGSEGV in set_option");
}

#[test]
fn a_crash_in_a_forked_child_is_one_finding() {
    Planted { options: &["fork"], ..null_dereference() }.gives("crash", "SIGSEGV in set_option");
}

#[test]
fn a_crash_under_the_daemons_own_handler_is_one_finding() {
    Planted { options: &["handler"], ..null_dereference() }.gives("crash", "SIGSEGV in set_option");
}

#[test]
fn a_crash_in_a_stripped_binary_is_one_finding() {
    Planted { flags: "-s", ..null_dereference() }.gives("crash", "SIGSEGV in faults+0x");
}

#[test]
fn a_forbidden_reply_is_one_finding() {
    let campaign = Some(json!({"fail_on": {"replies": [r"Linux version \d"]}}));
    Planted { campaign, ..planted("READ a.txt", "traversal") }.gives("protocol", "Linux version");
}

#[test]
fn a_forbidden_log_line_is_one_finding() {
    let campaign = Some(json!({"fail_on": {"logs": ["^BUG:"]}}));
    Planted { campaign, ..planted("SPEND 5", "integer") }.gives("protocol", "BUG:");
}

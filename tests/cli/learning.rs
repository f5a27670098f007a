//! `chart learn`, against a daemon whose machine is known.

use crate::sequences::{CHART, SESSION, bench, sent};
use serde_json::json;

const LEARN: &str = "chart learn campaign.yaml --json --out run -o learned.yaml";

#[test]
fn learning_finds_the_hidden_states_of_a_bypass_and_confirms_its_word() {
    let bench = bench("", &SESSION, Some(CHART));
    let learned = bench.midfuzz(LEARN).exits(1).json();
    assert_eq!((&learned["states"], &learned["complete"]), (&json!(4), &json!(true)), "{learned}");
    let words = learned["words"].as_array().unwrap();
    assert!(words.iter().all(|word| word["finding"].is_string()), "{learned}");
    let bypass = words.iter().find(|word| word["word"] == "USER LOCK UNLOCK GET").expect("the word is found");
    bench.replays(bypass["finding"].as_str().unwrap());
    assert!(bench.findings("run").iter().any(|finding| sent(finding) == "USER LOCK UNLOCK GET"));
    bench.midfuzz("check campaign.yaml --statechart learned.yaml").exits(0);
}

#[test]
fn a_mended_daemon_has_fewer_states_and_no_dangerous_word_despite_noise() {
    let bench = bench(
        "-DMENDED",
        &SESSION,
        Some(&CHART.replace("transitions: [{message: '*'", "transitions: [{message: FLAKY}, {message: '*'")),
    );
    let learned = bench.midfuzz(&format!("{LEARN} --depth 2")).exits(0).json();
    assert_eq!((&learned["states"], &learned["words"]), (&json!(3), &json!([])), "{learned}");
    assert!(learned["outvoted"].as_u64() > Some(0) && !bench.read("learned.yaml").contains("BUSY"));
}

#[test]
fn a_target_that_answers_at_random_is_said_to_be_past_learning() {
    let ran = bench("", &SESSION, None).midfuzz(&format!("{LEARN} --alphabet COIN"));
    let ran = ran.exits(3).to_string();
    assert!(ran.contains("cannot be learned") && ran.contains("COIN") && ran.contains("TAILS"), "{ran}");
}

#[test]
fn a_crash_that_is_met_while_learning_is_a_finding() {
    let bench = bench("", &["USER ann", "PASS secret", "FREE"], None);
    let learned = bench.midfuzz(&format!("{LEARN} --depth 1")).exits(1).json();
    assert_eq!(learned["findings"][0]["kind"], "crash", "{learned}");
    assert_eq!(sent(&bench.findings("run")[0]), "USER PASS FREE FREE");
}

#[test]
fn a_chart_from_recordings_keeps_the_order_of_the_log_in_and_frees_the_rest() {
    let bench = bench("", &["USER ann", "PASS secret", "GET a", "LOCK", "UNLOCK", "GET b", "LOCK"], None);
    bench.midfuzz("record campaign.yaml --out saved").exits(0);
    let learned = bench.midfuzz("chart learn --recording saved --format lines -o learned.yaml --json").exits(0).json();
    assert_eq!((&learned["states"], &learned["active"]), (&json!(3), &json!(false)), "{}", bench.read("learned.yaml"));
    let checked = bench.midfuzz("check campaign.yaml --statechart learned.yaml --json").exits(0).json();
    assert_eq!(checked["notes"], json!([]));
}

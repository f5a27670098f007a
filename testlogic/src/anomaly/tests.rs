use super::*;
use crate::seed::Dice;

fn normal(detector: Detector, window: usize, gram: usize) -> Normal {
    Normal::new(Settings { events: vec![View::JOINED], detectors: vec![detector], window, gram })
}

/// A capital is a call, and any other letter a message.
fn trace(normal: &mut Normal, letters: &str) -> Vec<Event> {
    let kind = |letter: char| if letter.is_uppercase() { EventKind::Calls } else { EventKind::Messages };
    letters.chars().map(|letter| normal.event(kind(letter), &letter.to_string())).collect()
}

fn anomalies(mut normal: Normal, baseline: &[&str], letters: &str) -> Vec<String> {
    for letters in baseline {
        let trace = trace(&mut normal, letters);
        normal.learn(&trace);
    }
    let trace = trace(&mut normal, letters);
    normal.judge(&trace).iter().map(|anomaly| format!("{} {}", anomaly.at, normal.describe(anomaly))).collect()
}

#[test]
fn each_detector_finds_its_own_kind_of_anomaly_and_no_other() {
    let found = |detector, letters| anomalies(normal(detector, 4, 2), &["abcabcaab"], letters);
    assert_eq!(found(Detector::Binary, "abxcx"), ["2 new message: x"]);
    assert_eq!(
        found(Detector::Frequency, "caaa"),
        [
            "3 message a: 3 in a window of 4, where the most was 2",
            "3 message b: 0 in a window of 4, where the least was 1"
        ]
    );
    assert_eq!(found(Detector::Sequence, "abcb"), ["3 new order of joined: c, then b"]);
    assert!(found(Detector::Binary, "cccba").is_empty() && found(Detector::Sequence, "aaaaab").is_empty());
    assert!(found(Detector::Frequency, "acba").is_empty());
}

#[test]
fn a_longer_gram_finds_an_order_whose_transitions_are_all_known() {
    let found = |gram| anomalies(normal(Detector::Sequence, 4, gram), &["abc", "dbe"], "abe");
    assert_eq!((found(2).len(), found(3)), (0, vec!["2 new order of joined: a, then b, then e".to_owned()]));
}

#[test]
fn joined_kinds_show_what_neither_does_alone() {
    let found = |events: &[&str]| {
        let events = events.iter().map(|view| view.parse().unwrap()).collect();
        anomalies(Normal::new(Settings { events, ..Settings::default() }), &["aAbB"], "abAB").len()
    };
    assert_eq!((found(&["calls", "messages"]), found(&["Calls + message"])), (0, 3));
}

#[test]
fn the_frequency_detector_agrees_with_counting_every_window() {
    let mut dice = Dice(7);
    let mut flagged = 0;
    for _ in 0..2000 {
        let window = 1 + dice.below(6);
        let [one, two, new] =
            [(); 3].map(|()| (0..dice.below(14)).map(|_| ['a', 'a', 'b', 'c'][dice.below(4)]).collect::<String>());
        let counts = |letters: &str, letter: u8, whole: bool| -> Vec<usize> {
            let size = if whole { window } else { window.min(letters.len()).max(1) };
            letters.as_bytes().windows(size).map(|part| part.iter().filter(|it| **it == letter).count()).collect()
        };
        let expected = b"abc".iter().any(|&letter| {
            let seen = |whole| [counts(&one, letter, whole), counts(&two, letter, whole)].concat().into_iter();
            counts(&new, letter, false).iter().any(|count| *count > seen(false).max().unwrap_or(0))
                || counts(&new, letter, true).iter().any(|count| *count < seen(true).min().unwrap_or(0))
        });
        let found = !anomalies(normal(Detector::Frequency, window, 2), &[&one, &two], &new).is_empty();
        assert_eq!(found, expected, "{new} after {one} and {two}, in windows of {window}");
        flagged += usize::from(found);
    }
    assert!((200..1800).contains(&flagged));
}

#[test]
fn a_new_order_is_striking_only_after_a_calm() {
    let mut normal = normal(Detector::Sequence, 4, 2);
    let mut learn = |letters| {
        let trace = trace(&mut normal, letters);
        normal.learn(&trace).first().map(Anomaly::is_striking)
    };
    assert_eq!([learn("ab"), learn("ba"), learn("ba")], [Some(false), Some(false), None]);
    (0..CALM).for_each(|_| _ = learn("ab"));
    assert_eq!([learn("aa"), learn("bb")], [Some(true), Some(false)]);
}

#[test]
fn a_log_line_loses_its_values_and_keeps_its_words() {
    for (line, expected) in [
        ("1700000000: New connection from 127.0.0.1:4242 on port 1883.", "New connection from <*> on port <*>"),
        ("Jan  5 10:00:01 sshd[812]: Bad key for 'ann' in /etc/keys", "sshd[<*>]: Bad key for <*> in <*>"),
        ("[2024-01-31 09:30:00] \x1b[31mERROR\x1b[0m user=\"a b\" can't log in", "ERROR user=<*> can't log in"),
        ("Client hall did not close", "Client <*> did not close"),
    ] {
        assert_eq!(template(line, b"\x04hall note"), expected);
        assert_eq!(template(expected, b""), expected);
    }
}

#[test]
fn a_plain_word_that_is_seen_to_vary_becomes_a_value() {
    let mut normal = normal(Detector::Binary, 4, 2);
    for line in ["user ann left", "user bob left", "user eve left", "user joe left", "disk is full", "disk is fine"] {
        normal.study_template(line);
    }
    let names = ["user zoe left", "disk is full"].map(|line| normal.event(EventKind::Logs, line));
    assert_eq!(names.map(|event| normal.name(event)), ["user <*> left", "disk is full"]);
}

#[test]
fn kappa_agrees_with_scikit_learn() {
    let reference: serde_json::Value =
        serde_json::from_str(include_str!("../../tests/fixtures/reference.json")).unwrap();
    for fixture in reference["kappa"].as_array().unwrap() {
        let [fails, flagged] = ["fails", "flagged"].map(|key| Vec::<usize>::deserialize(&fixture[key]).unwrap());
        let mut table = [[0.0; 2]; 2];
        fails.iter().zip(flagged).for_each(|(fails, flagged)| table[*fails][flagged] += 1.0);
        assert!((kappa(table) - fixture["kappa"].as_f64().unwrap()).abs() < 1e-12, "{fixture}");
    }
}

#[test]
fn an_evaluation_counts_the_scenarios_outside_each_baseline() {
    let mut normal = normal(Detector::Binary, 4, 2);
    // Each passing scenario has an event of its own, and one of the four failing ones has nothing new.
    let all = ["za", "zb", "zc", "zd", "ze", "zf", "zg", "zh", "zi", "zj", "zX", "zX", "zY", "z"];
    let scenario = |(at, letters)| Scenario { trace: trace(&mut normal, letters), fails: at >= 10 };
    let scenarios: Vec<Scenario> = all.into_iter().enumerate().map(scenario).collect();
    let rows = evaluate(&scenarios, normal.settings(), &[100.0, 50.0], 4, 0);
    let figures = |row: &Evaluation| (row.share, row.failing, row.non_failing, row.held_out, row.accuracy);
    assert_eq!(
        rows.iter().map(figures).collect::<Vec<_>>(),
        [(50.0, 0.75, 0.5, Some(1.0), 0.25), (100.0, 0.75, 0.0, None, 0.75)]
    );
    assert!((rows[0].kappa - kappa([[5.0, 5.0], [1.0, 3.0]])).abs() < 1e-12);
}

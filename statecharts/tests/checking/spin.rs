//! The checker beside spin, which reads the Promela export. `CC` names the compiler for spin's verifiers.

use super::{load, random};
use midfuzz_core::chart::StateKind;
use midfuzz_statecharts::Statechart;
use midfuzz_statecharts::check::{self, Checked, Question, Verdict};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

fn output(dir: &Path, program: impl AsRef<Path>, arguments: &[&str]) -> String {
    let program = program.as_ref();
    let ran = Command::new(program).args(arguments).current_dir(dir).output();
    let ran =
        ran.unwrap_or_else(|error| panic!("cannot run {}, see scripts/install-packages: {error}", program.display()));
    let text = String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned();
    assert!(ran.status.success(), "{} failed: {text}", program.display());
    text
}

/// Whether each claim of the export holds. `None` if spin cannot translate the formulas in five seconds of work.
fn ask_spin(promela: &str) -> Option<HashMap<String, bool>> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("chart.pml"), promela).unwrap();
    if output(dir.path(), "sh", &["-c", "ulimit -t 5; spin -a chart.pml || { [ $? = 137 ] && echo too slow; }"])
        .contains("too slow")
    {
        return None;
    }
    output(
        dir.path(),
        std::env::var("CC").unwrap_or("cc".into()),
        &["-w", "-DNOREDUCE", "-DNOFAIR", "-o", "pan", "pan.c"],
    );
    let holds = |claim: &str| {
        let said = output(dir.path(), dir.path().join("pan"), &["-a", "-n", "-w14", "-m100000", "-N", claim]);
        let is_refuted = said.contains("pan:1: acceptance cycle") || said.contains("pan:1: assertion violated  !(");
        let is_proved = said.contains("errors: 0") && !said.contains("too small") && !said.contains("not completed");
        assert!(is_refuted != is_proved, "{claim}: {said}");
        (claim.to_owned(), is_proved)
    };
    Some(promela.lines().filter_map(|line| line.strip_prefix("ltl ")?.split(' ').next()).map(holds).collect())
}

/// Asserts that spin agrees on deadlock, on steps that never settle, on each state's reach and on each formula.
fn agreed(chart: &Statechart, formulas: &[String]) -> Option<Checked> {
    let mut questions = vec![Question::Deadlock, Question::Livelock, Question::Unreachable];
    questions.extend(formulas.iter().map(|formula| Question::Property(formula)));
    let checked = check::check(chart, &questions, check::DEFAULT_LIMIT).unwrap();
    assert!(checked.answers.iter().all(|answer| answer.verdict != Verdict::Undecided));
    let holds = |answer: usize| checked.answers[answer].verdict == Verdict::Holds;
    let runs_away = checked.answers[1].trace.as_ref().is_some_and(|it| it.ending == check::Ending::Runaway);
    let mut ours = vec![("no_deadlock".to_owned(), holds(0)), ("steps_settle".to_owned(), !runs_away)];
    let states = chart.model().states.iter().filter(|state| !state.kind.is_pseudo());
    ours.extend(states.map(|it| (format!("never_st_{}", it.name), checked.answers[2].states.contains(&it.name))));
    ours.extend((1..=formulas.len()).map(|nth| (format!("property_{nth}"), holds(2 + nth))));
    let spins = ask_spin(&check::promela(chart, &questions).unwrap().text)?;
    assert_eq!(spins.len(), ours.len());
    ours.retain(|(claim, holds)| spins[claim] != *holds);
    assert!(ours.is_empty(), "spin denies {ours:?} of {formulas:#?}\n{}", chart.source());
    Some(checked)
}

/// Gives what the chart had, and what was found of it.
fn compare(seed: u64) -> Vec<(&'static str, usize)> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let chart = Statechart::from_machines("random", &[random::chart(&mut rng)]).unwrap();
    let mut ask = |sizes: [_; 6]| {
        let formulas = sizes.map(|size| random::formula(&mut rng, chart.model(), size));
        agreed(&chart, &formulas.each_ref().map(|formula| formula.to_string())).map(|checked| (formulas, checked))
    };
    let (formulas, checked) =
        ask([1, 2, 3, 3, 4, 4]).or_else(|| ask([1, 1, 2, 2, 2, 2])).expect("spin takes short formulas");
    for (formula, answer) in formulas.iter().zip(&checked.answers[3..]) {
        let is_sound = answer.trace.as_ref().is_none_or(|trace| !formula.holds_on(trace));
        assert!(is_sound, "{formula} holds on {:#?}\n{}", answer.trace, chart.source());
    }
    let has = |wanted: fn(StateKind) -> bool| usize::from(chart.model().states.iter().any(|state| wanted(state.kind)));
    let failed = checked.answers[3..].iter().filter(|answer| answer.verdict == Verdict::Fails).count();
    vec![
        ("charts", 1),
        ("charts with parallel regions", has(|kind| kind == StateKind::Parallel)),
        ("charts with history", has(StateKind::is_history)),
        ("charts with a deadlock", usize::from(checked.answers[0].verdict == Verdict::Fails)),
        ("configurations", checked.configurations),
        ("formulas that fail", failed),
        ("formulas that hold", formulas.len() - failed),
        ("unreachable states", checked.answers[2].states.len()),
    ]
}

#[test]
fn spin_agrees_on_random_charts_and_formulas() {
    let is_full = std::env::var("MIDFUZZ_FULL").is_ok_and(|value| value == "1");
    let (seeds, totals) = (Mutex::new(0..if is_full { 200 } else { 3 }), Mutex::new(BTreeMap::new()));
    let next = || seeds.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for (what, count) in std::iter::from_fn(next).flat_map(compare) {
                    *totals.lock().unwrap().entry(what).or_insert(0) += count;
                }
            });
        }
    });
    let totals = totals.into_inner().unwrap();
    println!("{totals:#?}");
    assert!(totals["formulas that fail"] > 0 && totals["formulas that hold"] > 0, "{totals:?}");
}

#[test]
fn spin_agrees_on_forks_joins_aliases_and_steps_that_never_settle() {
    let chart = load(
        "
triggers: [{event: granted, message: REPLY, by: server, when: {code: 1}}]
states:
  idle:
    transitions: [{event: granted, to: split}, {message: REPLY, by: server, when: {code: 1}, to: shadowed}]
  split: {kind: fork, transitions: [{always: true, to: a2}, {always: true, to: b1}]}
  both:
    kind: parallel
    states:
      a: {states: {a1: {}, a2: {transitions: [{message: A, to: a3}]}, a3: {transitions: [{message: END, to: meet}]}}}
      b: {states: {b1: {transitions: [{message: B, to: b2}]}, b2: {transitions: [{message: END, to: meet}]}}}
  meet: {kind: join, transitions: [{always: true, to: over}]}
  over: {transitions: [{message: SPIN, to: ping}]}
  ping: {transitions: [{always: true, to: pong}]}
  pong: {transitions: [{always: true, to: ping}]}
  shadowed: {}
",
    );
    let formulas = ["G (END -> over)", "!over U (a3 && b2)", "G (A -> X B)", "F server(REPLY)", "G !SPIN"];
    let checked = agreed(&chart, &formulas.map(String::from)).unwrap();
    let holding: Vec<bool> = checked.answers.iter().map(|answer| answer.verdict == Verdict::Holds).collect();
    assert_eq!(holding, [true, false, false, true, true, false, true, false]);
    assert_eq!(checked.answers[2].states.join(" "), "a1 shadowed");
}

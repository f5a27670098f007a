//! The checker's answers and counterexamples, and the pictures.

mod drawing;
mod random;
mod spin;

use midfuzz_statecharts::check::{self, Answer, Ending, Question, Verdict};
use midfuzz_statecharts::{LoadError, Statechart};

const LOGIN: &str = "
variables: {tries: 0}
states:
  guest:
    transitions: [{message: LOGIN, by: client, to: asked}, {message: QUIT, by: client, to: gone}]
  asked:
    transitions:
      - {message: REPLY, by: server, when: {code: 0}, to: member}
      - {message: REPLY, by: server, if: tries < 1, do: tries += 1, to: guest}
      - {message: REPLY, by: server, to: locked}
  member:
    transitions: [{message: GET, by: client}, {message: QUIT, by: client, to: gone}]
  locked: {}
  admin: {}
  gone: {final: true}
";

fn load(text: &str) -> Statechart {
    Statechart::from_source("chart.yaml", text).unwrap()
}

fn ask(text: &str, question: Question) -> Answer {
    check::check(&load(text), &[question], 1000).unwrap().answers.remove(0)
}

/// The verdict, and the sequence of its trace.
fn brief(answer: Answer) -> String {
    format!("{} {}", answer.verdict, answer.trace.map(|it| it.sequence().join(" ")).unwrap_or_default()).trim().into()
}

#[test]
fn a_deadlock_has_a_shortest_trace_with_the_fields_that_it_needs() {
    let answer = ask(LOGIN, Question::Deadlock);
    let last = answer.trace.as_ref().unwrap().steps.last().unwrap();
    assert_eq!((&*last.states[0], &*last.assumed[0]), ("locked", "code is not 0"));
    assert_eq!(brief(answer), "fails LOGIN server:REPLY LOGIN server:REPLY");
    assert_eq!(brief(ask(&LOGIN.replace("locked: {}", "locked: {final: true}"), Question::Deadlock)), "holds");
}

#[test]
fn states_are_reached_or_named_as_unreachable() {
    assert_eq!(ask(LOGIN, Question::Unreachable).states.join(" "), "admin");
    assert_eq!(brief(ask(LOGIN, Question::Reach("MEMBER"))), "holds LOGIN server:REPLY");
    assert_eq!(brief(ask(LOGIN, Question::Reach("admin"))), "fails");
}

#[test]
fn a_livelock_is_a_cycle_that_cannot_be_left_where_the_chart_should_end_or_talk() {
    assert_eq!(brief(ask(LOGIN, Question::Livelock)), "holds");
    let trapped = LOGIN.replace("{message: GET, by: client}, {message: QUIT, by: client, to: gone}", "{message: GET}");
    assert_eq!(brief(ask(&trapped, Question::Livelock)), "fails LOGIN server:REPLY GET");
    let endless = "states: {a: {transitions: [{message: GO, to: b}]}, b: {transitions: [{message: GO, to: b}]}}";
    assert_eq!(brief(ask(endless, Question::Livelock)), "holds");
    let mute = "states: {a: {transitions: [{message: GO, to: b}]}, b: {transitions: [{after: 2s, to: b}]}}";
    assert_eq!(brief(ask(mute, Question::Livelock)), "fails GO wait:2s");
    assert_eq!(
        ask(&mute.replace("after: 2s", "always: true"), Question::Livelock).trace.unwrap().ending,
        Ending::Runaway
    );
}

#[test]
fn a_broken_property_has_a_finite_run_or_a_cycle() {
    for (formula, expected) in [
        ("G (GET -> member)", "holds"),
        ("G (asked -> F (member || guest || locked))", "holds"),
        ("!GET W server(REPLY)", "holds"),
        ("G tries < 1", "fails LOGIN server:REPLY"),
        ("G (member -> F gone)", "fails LOGIN server:REPLY GET"),
        ("F member", "fails QUIT"),
    ] {
        assert_eq!(brief(ask(LOGIN, Question::Property(formula))), expected, "{formula}");
    }
    assert_eq!(ask(LOGIN, Question::Property("G (member -> F gone)")).trace.unwrap().repeated().len(), 1);
}

#[test]
fn a_fault_in_a_property_is_shown_at_its_word_in_the_file() {
    let chart = load(&format!("{LOGIN}properties:\n  safe: 'G (GET -> membr)'\n"));
    let Err(LoadError::Source(error)) = check::check(&chart, &Question::usual(&chart), 1000) else { panic!() };
    assert_eq!(&error.text[error.span.clone()], "membr");
    assert!(error.message.contains("did you mean `member`?"), "{error}");
}

#[test]
fn conditions_on_one_field_are_answered_together() {
    let chart = "states:
  a: {transitions: [{message: M, if: message.n > 5, to: big}, {message: M, when: {n: 7}, to: seven},
                    {message: M, if: message.n <= 5, to: small}, {message: M, to: neither}]}
  big:
  seven:
  small:
  neither:
";
    assert_eq!(ask(chart, Question::Unreachable).states.join(" "), "seven neither");
}

#[test]
fn refinement_minds_messages_and_fields_but_not_names_of_states() {
    let spec = load(LOGIN);
    assert_eq!(brief(ask(&LOGIN.replace("member", "inside"), Question::Refines(&spec))), "holds");
    assert_eq!(brief(ask(&LOGIN.replace("{message: GET, by: client}, ", ""), Question::Refines(&spec))), "holds");
    let bypass = LOGIN.replace("locked: {}", "locked: {transitions: [{message: GET, by: client}]}");
    assert_eq!(brief(ask(&bypass, Question::Refines(&spec))), "fails LOGIN server:REPLY LOGIN server:REPLY GET");
    let lax = ask(&LOGIN.replace("code: 0", "code: [0, 4]"), Question::Refines(&spec));
    assert_eq!(lax.trace.as_ref().unwrap().steps[2].assumed, ["code = 4"]);
    assert_eq!(brief(lax), "fails LOGIN server:REPLY GET");
}

#[test]
fn past_the_limit_only_what_was_seen_is_decided() {
    let counter = "variables: {n: 0}\nstates: {a: {transitions: [{message: UP, do: n += 1}]}, b: {}}";
    let itself = load(counter);
    let open = [Question::Deadlock, Question::Livelock, Question::Unreachable, Question::Reach("b")];
    for question in open.into_iter().chain([Question::Property("G n >= 0"), Question::Refines(&itself)]) {
        assert_eq!(ask(counter, question).verdict, Verdict::Undecided, "{question:?}");
    }
    assert_eq!(brief(ask(counter, Question::Property("G n < 2"))), "fails UP UP");
}

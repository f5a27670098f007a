//! Reading charts, and following them.

mod checking;

use midfuzz_core::Side::{self, Client, Server};
use midfuzz_core::chart::Chart;
use midfuzz_core::field::{BytesShape, Field, IntForm, IntShape, Role, Shape};
use midfuzz_core::text::SourceError;
use midfuzz_core::tree::{Message, Node, Value};
use midfuzz_statecharts::{LoadError, Statechart};
use std::path::Path;
use std::sync::Arc;

const CHART: &str = "\
initial: guest
states:
  gone: {final: true}
  guest:
    transitions:
      - {message: LOGIN, by: client, unless: {user: [root, 'a\\x00']}, to: asked}
  asked:
    transitions:
      - {message: 230, by: server, when: {head.code: [ok, 0x10]}, to: member}
      - {message: [230, NO], by: Server, to: Guest}
  member:
    transitions:
      - {message: QUIT, when: {code: 7}}
      - {message: '*', by: server}
transitions:
  - {message: QUIT, to: gone}
";

fn message(from: Side, name: &str, code: i128, user: &'static str) -> Message {
    let node = |name: &str, shape, value| {
        Node::built(
            Arc::new(Field { name: name.into(), element: 0, type_name: None, shape, role: Role::Data, facets: None }),
            value,
        )
    };
    let named = vec![("OK".into(), 0)];
    let shape = Shape::Int(IntShape { form: IntForm::Fixed { bits: 8 }, min: 0, max: 255, range: None, named });
    let head = node("head", Shape::Struct, Value::Children(Arc::new(vec![node("code", shape, Value::Int(code))])));
    let user = node("user", Shape::Bytes(BytesShape::default()), Value::Bytes(user.into()));
    let tree = node(name, Shape::Struct, Value::Children(Arc::new(vec![head, user])));
    Message { name: name.into(), from, tree, variables: Default::default(), destructive: false }
}

/// The state after each message, marked with `!` where the chart has no transition.
fn trace(chart: &Statechart, messages: &[(Side, &str, i128, &'static str)]) -> String {
    let mut tracker = chart.track();
    let step = |&(from, name, code, user): &(Side, &str, i128, &'static str)| {
        let charted = tracker.follow(&message(from, name, code, user));
        format!("{}{}", if charted { "" } else { "!" }, tracker.active()[0])
    };
    messages.iter().map(step).collect::<Vec<_>>().join(" ")
}

fn chart() -> Statechart {
    Statechart::from_source("chart.yaml", CHART).unwrap()
}

fn fault(from: &str, to: &str) -> SourceError {
    assert!(CHART.contains(from));
    Statechart::from_source("chart.yaml", &format!("\u{feff}# é\r\n{}", CHART.replacen(from, to, 1))).unwrap_err()
}

#[test]
fn name_sender_and_field_values_choose_the_transition() {
    let login = (Client, "login", 0, "ann");
    let refused = [(Server, "LOGIN", 0, "ann"), (Client, "LOGIN", 0, "root"), (Client, "LOGIN", 0, "a\0")];
    assert_eq!(trace(&chart(), &refused), "!guest !guest !guest");
    assert_eq!(
        trace(&chart(), &[login, (Server, "230", 1, ""), login, (Server, "NO", 0, "")]),
        "asked guest asked guest"
    );
    for code in [0, 16] {
        assert_eq!(trace(&chart(), &[login, (Server, "230", code, ""), (Server, "ANY", 0, "")]), "asked member member");
    }
}

#[test]
fn a_transition_from_any_state_yields_to_the_states_own_and_never_leaves_a_final_one() {
    let (login, welcome, quit) = ((Client, "LOGIN", 0, ""), (Server, "230", 0, ""), (Client, "QUIT", 0, ""));
    assert_eq!(
        trace(&chart(), &[login, welcome, (Client, "QUIT", 7, ""), quit, quit]),
        "asked member member gone !gone"
    );
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let saved = Statechart::from_source("chart.yaml", &format!("\u{feff}{}", CHART.replace('\n', "\r\n\r\n"))).unwrap();
    assert_eq!(saved.model(), chart().model());
    assert_eq!(Statechart::from_source("copy", saved.source()).unwrap().model(), chart().model());
}

#[test]
fn a_fault_is_shown_at_its_word_with_a_suggestion() {
    for (from, to, word, line, help) in [
        ("to: asked", "to: askd", "askd", 7, "`asked`"),
        ("initial: guest", "initial: gest", "gest", 2, "`guest`"),
        ("final:", "finall:", "finall", 4, "`final`"),
        ("by: client", "by: clinet", "clinet", 7, "`client`"),
        ("when: {code", "wen: {code", "wen", 14, "`when`"),
        ("head.code", "head..code", "head..code", 10, "items.item[1].code"),
        ("  member:", "  Asked:", "Asked", 12, "rename"),
        ("  guest:\n", "  guest:\n    final: true\n", "guest", 5, "`final`"),
    ] {
        let error = fault(from, to);
        assert_eq!((&error.text[error.span.clone()], error.line()), (word, line), "{error}");
        assert!(error.help.as_ref().unwrap().contains(help), "{error}");
    }
    assert_eq!(fault("message: QUIT, to", "to").line(), 17);
}

#[test]
fn any_cut_of_a_chart_loads_or_is_refused_with_a_place_inside_it() {
    for end in 0..CHART.len() {
        if let Err(error) = Statechart::from_source("cut.yaml", &CHART[..end]) {
            assert!(error.text.get(error.span.clone()).is_some() && !error.message.is_empty(), "{error}");
        }
    }
    assert_eq!(Statechart::from_source("empty.yaml", "").unwrap_err().message, "the chart has no states");
}

#[test]
fn a_trigger_that_names_no_message_of_the_format_is_found() {
    let error = chart().check_messages(&["LOGON", "230", "no", "QUIT"].map(Into::into)).unwrap_err();
    assert_eq!((&error.text[error.span.clone()], error.help.as_deref()), ("LOGIN", Some("did you mean `LOGON`?")));
    assert_eq!(chart().check_messages(&["login", "230", "no", "QUIT"].map(Into::into)), Ok(()));
    assert_eq!(chart().check_messages(&[]), Ok(()));
}

#[test]
fn a_chart_is_loaded_by_name_or_from_a_file() {
    let base = Path::new(env!("CARGO_MANIFEST_DIR"));
    assert_eq!(
        Statechart::load("MQTT", base).unwrap().model(),
        Statechart::load("builtin/mqtt.yaml", base).unwrap().model()
    );
    assert!(Statechart::load("mqt", base).unwrap_err().to_string().contains("did you mean `mqtt`?"));
    assert!(matches!(Statechart::load("absent.yaml", base), Err(LoadError::Other(why)) if why.contains("absent.yaml")));
    assert!(matches!(Statechart::load("Cargo.toml", base), Err(LoadError::Source(_))));
}

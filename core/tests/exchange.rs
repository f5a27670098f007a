//! The exchange as a script: this event, then these commands. There is no socket, and the format is lines of text.

use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::codec::{Codec, EditError, Encoded, Framing, Layout, ParseError, Parsed, Variables};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::exchange::{Command, Event, Exchange, Shortfall, Wait};
use midfuzz_core::field::{BytesShape, Field, Role, Shape};
use midfuzz_core::insert::Insert;
use midfuzz_core::outcome::Answer;
use midfuzz_core::path::Path;
use midfuzz_core::recording::{Captured, Handshake, Recording, Traffic};
use midfuzz_core::script::{Binding, Drive, Script};
use midfuzz_core::tree::{Message, Node, Value};
use midfuzz_core::{Bytes, Side};
use std::sync::Arc;

/// `NAME rest\n`, where only the rest is a field. `WIPE` is destructive.
struct Lines;

impl Codec for Lines {
    fn start(&self, _: Framing) -> Variables {
        Variables::default()
    }

    fn parse(&self, variables: &mut Variables, from: Side, input: &Bytes, last: bool) -> Parsed {
        let Some(end) = input.iter().position(|&byte| byte == b'\n') else {
            let error = ParseError { path: Path::default(), offset: input.len(), reason: "no end of line".into() };
            return if last { Parsed::Unfit(error) } else { Parsed::More { at_least: input.len() + 1 } };
        };
        let space = input[..end].iter().position(|&byte| byte == b' ').unwrap_or(end);
        let field = |name: &str, shape| {
            Arc::new(Field { name: name.into(), element: 0, type_name: None, shape, role: Role::Data, facets: None })
        };
        let rest = Value::Bytes(input.slice((space + 1).min(end)..end));
        let rest = Node::built(field("rest", Shape::Bytes(BytesShape::default())), rest);
        let tree = Node::built(field("line", Shape::Struct), Value::Children(Arc::new(vec![rest])));
        let name = str::from_utf8(&input[..space]).unwrap();
        let message =
            Message { name: name.into(), from, tree, variables: variables.clone(), destructive: name == "WIPE" };
        Parsed::Message { message, used: end + 1 }
    }

    fn encode(&self, message: &Message) -> Result<Encoded, EditError> {
        let Value::Bytes(rest) = &message.tree.children()[0].value else { unreachable!() };
        Ok(Encoded { bytes: [message.name.as_bytes(), b" ", rest, b"\n"].concat().into(), wrapped: false })
    }

    fn lay_out(&self, _: &Message) -> Result<Layout, EditError> {
        Err(EditError("not needed".into()))
    }

    fn build(&self, _: &mut Message, _: &Path, _: Option<&str>) -> Result<(), EditError> {
        Err(EditError("not needed".into()))
    }
}

/// Steps: 0 opens, 1 LOGIN, 2 OK, 3 GET, 4 DATA.
const READS: [(Side, &str); 4] = [
    (Side::Client, "LOGIN ann\n"),
    (Side::Server, "OK t0ken\n"),
    (Side::Client, "GET t0ken a\n"),
    (Side::Server, "DATA 1\n"),
];

fn script_of(reads: impl IntoIterator<Item = (Side, Bytes)>) -> Script {
    let open = (Side::Client, Traffic::Open { endpoint: 0, framing: Framing::Stream });
    let all = std::iter::once(open).chain(reads.into_iter().map(|(by, bytes)| (by, Traffic::Data(bytes))));
    let events = all.zip(0..).map(|((by, what), micros)| Captured { micros, channel: 0, by, what }).collect();
    let recording = Recording { name: "test".into(), target: Side::Server, events };
    Script::new(Conversation::frame(&recording, &Lines, None), Arc::new(Lines), None)
}

fn script() -> Script {
    script_of(READS.map(|(by, text)| (by, text.into())))
}

fn set(step: usize, rest: &'static str) -> [Edit; 1] {
    [Edit { step, path: "rest".parse().unwrap(), change: Change::Bytes(Blob::of(rest)) }]
}

fn commands(exchange: &mut Exchange) -> Vec<String> {
    let show = |command| match command {
        Command::Connect { to, .. } => format!("connect {to}"),
        Command::Write { to, bytes, .. } => format!("{to} < {}", String::from_utf8_lossy(&bytes).trim_end()),
        Command::Shutdown { to, .. } => format!("shut {to}"),
        Command::Abort { to, .. } => format!("abort {to}"),
        Command::Upgrade { to, handshake, .. } => format!("{to} < TLS {}", handshake.protocols.join(" ")),
    };
    std::iter::from_fn(|| exchange.next_command()).map(show).collect()
}

fn on(exchange: &mut Exchange, event: Event) -> Vec<String> {
    exchange.handle(0, event);
    commands(exchange)
}

fn says(from: Side, text: &'static str) -> Event {
    Event::Received { channel: 0, from, bytes: text.into() }
}

const SERVER_CLOSES: Event = Event::Closed { channel: 0, by: Side::Server };
const NONE: [&str; 0] = [];

#[test]
fn the_steps_are_the_same_however_the_bytes_were_read() {
    let steps = |script: Script| -> Vec<_> {
        script.conversation.steps.iter().filter_map(|step| Some((step.by, step.said()?.bytes.clone()))).collect()
    };
    let bytewise = READS.iter().flat_map(|(by, text)| text.bytes().map(|byte| (*by, Bytes::from(vec![byte]))));
    assert_eq!(steps(script_of(bytewise)), steps(script()));
    assert_eq!(steps(script_of([(Side::Client, "A 1\nB 2\n".into())])).len(), 2);
}

#[test]
fn an_answer_that_comes_before_its_message_is_whole_is_placed_after_it() {
    let script =
        script_of([(Side::Client, "PUT a".into()), (Side::Server, "OK\n".into()), (Side::Client, "bc\n".into())]);
    let names: Vec<_> = script.conversation.steps.iter().filter_map(|step| Some(&*step.said()?.message.name)).collect();
    assert_eq!(names, ["PUT", "OK"]);
}

#[test]
fn replay_waits_for_each_reply_then_edits_then_half_closes() {
    let (script, edits) = (script(), set(3, "x"));
    let mut exchange = Exchange::new(&script, &edits, Drive::Replay, false);
    assert_eq!(commands(&mut exchange), ["connect server", "server < LOGIN ann"]);
    assert_eq!((on(&mut exchange, says(Side::Server, "O")), exchange.waits()), (vec![], Wait::Owed));
    assert_eq!(on(&mut exchange, says(Side::Server, "K t0ken\n")), ["server < GET x"]);
    assert_eq!(exchange.waits(), Wait::Quiet);
    assert_eq!(on(&mut exchange, says(Side::Server, "DATA 2\n")), ["shut server"]);
    assert_eq!((on(&mut exchange, SERVER_CLOSES), exchange.waits()), (vec![], Wait::Nothing));
    let ending = exchange.finish();
    assert_eq!((ending.shortfall, ending.answer, ending.acknowledged), (None, Answer::Usual, true));
}

#[test]
fn after_the_edit_a_refusal_a_close_and_silence_are_all_delivered() {
    let cases =
        [(says(Side::Server, "ERR\n"), Answer::Other), (SERVER_CLOSES, Answer::Closed), (Event::Quiet, Answer::Silent)];
    for (event, answer) in cases {
        let (script, edits) = (script(), set(1, "x"));
        let mut exchange = Exchange::new(&script, &edits, Drive::Replay, false);
        commands(&mut exchange);
        let went_on = on(&mut exchange, event).contains(&"server < GET t0ken a".to_owned());
        assert_eq!(went_on, answer != Answer::Closed);
        while exchange.waits() == Wait::Quiet {
            on(&mut exchange, Event::Quiet);
        }
        let ending = exchange.finish();
        assert_eq!((ending.shortfall, ending.answer, ending.acknowledged), (None, answer, answer == Answer::Closed));
    }
}

#[test]
fn a_case_that_goes_wrong_before_its_edit_is_not_delivered() {
    let cases = [
        (vec![says(Side::Server, "ERR\n"), Event::Quiet], "the target sent \"ERR\" in place of OK"),
        (vec![SERVER_CLOSES], "the target closed the connection before OK"),
        (vec![Event::TimedOut], "the target did not send OK"),
    ];
    for (events, reason) in cases {
        let (script, edits) = (script(), set(3, "x"));
        let mut exchange = Exchange::new(&script, &edits, Drive::Replay, false);
        commands(&mut exchange);
        events.into_iter().for_each(|event| assert_eq!(on(&mut exchange, event), NONE));
        let ending = exchange.finish();
        assert_eq!(ending.shortfall, Some(Shortfall::Astray { step: Some(2), reason: reason.into() }));
        assert_eq!(ending.answer, Answer::Undelivered);
    }
}

#[test]
fn a_binding_carries_the_new_token_and_the_stored_case_renders_the_same_bytes() {
    let mut script = script();
    let rest: Path = "rest".parse().unwrap();
    script.bindings.push(Binding {
        from_step: 2,
        from: rest.clone(),
        to: vec![(3, rest.clone())],
        ..Binding::default()
    });
    let edits =
        vec![Edit { step: 3, path: rest, change: Change::Splice { at: usize::MAX, remove: 0, insert: Blob::of("!") } }];
    let mut exchange = Exchange::new(&script, &edits, Drive::Replay, false);
    commands(&mut exchange);
    assert_eq!(on(&mut exchange, says(Side::Server, "OK fresh-one\n")), ["server < GET fresh-one a!"]);
    let differences = exchange.finish().differences;
    let case = midfuzz_core::case::Case { id: "1".parse().unwrap(), conversation: 0, algorithm: "test".into(), edits };
    assert_eq!(script.render(&case, &differences).unwrap()[1].bytes, "GET fresh-one a!\n");
}

#[test]
fn live_holds_a_message_until_it_is_whole_and_keeps_the_half_close() {
    let (script, edits) = (script(), set(3, "x"));
    let mut exchange = Exchange::new(&script, &edits, Drive::Live, false);
    assert_eq!(exchange.accept(0, Side::Client, 0, Framing::Stream), 0);
    assert_eq!(on(&mut exchange, says(Side::Client, "LOGIN")), ["connect server"]);
    assert_eq!(on(&mut exchange, says(Side::Client, " bob\n")), ["server < LOGIN bob"]);
    assert_eq!(on(&mut exchange, says(Side::Server, "OK t\n")), ["client < OK t"]);
    assert_eq!(on(&mut exchange, says(Side::Client, "GET t a\n")), ["server < GET x"]);
    assert_eq!(on(&mut exchange, Event::Closed { channel: 0, by: Side::Client }), ["shut server"]);
    assert_eq!(on(&mut exchange, says(Side::Server, "DATA 1\n")), ["client < DATA 1"]);
    assert_eq!(on(&mut exchange, SERVER_CLOSES), ["shut client"]);
    assert_eq!((on(&mut exchange, Event::PeerEnded), exchange.waits()), (vec![], Wait::Nothing));
    let ending = exchange.finish();
    assert_eq!((ending.shortfall, ending.answer, ending.differences.len()), (None, Answer::Usual, 2));
}

#[test]
fn a_live_client_that_never_sends_the_message_leaves_the_case_undelivered() {
    let (script, edits) = (script(), set(3, "x"));
    let mut exchange = Exchange::new(&script, &edits, Drive::Live, false);
    exchange.accept(0, Side::Client, 0, Framing::Stream);
    for event in
        [says(Side::Client, "LOGIN ann\n"), says(Side::Server, "OK t\n"), says(Side::Client, "BYE\n"), Event::PeerEnded]
    {
        exchange.handle(0, event);
    }
    let reason = "the client did not send GET".into();
    assert_eq!(exchange.finish().shortfall, Some(Shortfall::Astray { step: Some(3), reason }));
}

#[test]
fn an_edit_that_smuggles_in_a_destructive_message_is_withheld_from_a_target_to_be_spared() {
    let (script, edits) = (script(), set(1, "x\nWIPE all"));
    let mut exchange = Exchange::new(&script, &edits, Drive::Replay, true);
    assert_eq!(commands(&mut exchange), ["connect server"]);
    assert!(matches!(exchange.finish().shortfall, Some(Shortfall::Unsendable(_))));
    assert_eq!(commands(&mut Exchange::new(&script, &edits, Drive::Replay, false)).len(), 2);
}

#[test]
fn a_target_that_never_stops_talking_ends_the_case() {
    let (script, edits) = (script(), set(3, "x"));
    let mut exchange = Exchange::new(&script, &edits, Drive::Replay, false);
    exchange.handle(0, Event::Received { channel: 0, from: Side::Server, bytes: "OK\n".repeat(100_000).into() });
    assert_eq!(exchange.waits(), Wait::Nothing);
    assert!(exchange.finish().transcript.entries.len() < 25_000);
}

fn handshake(protocols: &[&str]) -> Handshake {
    Handshake { name: None, protocols: protocols.iter().map(|name| name.to_string()).collect() }
}

fn upgraded(by: Side, protocols: &[&str]) -> Event {
    Event::Upgraded { channel: 0, by, handshake: handshake(protocols) }
}

/// Steps: 0 opens, 1 STARTTLS, 2 OK, 3 the offer, 4 the choice, 5 GET, 6 DATA.
fn upgrading_script() -> Script {
    let all = [
        (Side::Client, Traffic::Open { endpoint: 0, framing: Framing::Stream }),
        (Side::Client, Traffic::Data("STARTTLS now\n".into())),
        (Side::Server, Traffic::Data("OK go\n".into())),
        (Side::Client, Traffic::Upgrade(handshake(&["a", "b"]))),
        (Side::Server, Traffic::Upgrade(handshake(&["b"]))),
        (Side::Client, Traffic::Data("GET a\n".into())),
        (Side::Server, Traffic::Data("DATA 1\n".into())),
    ];
    let events = all.into_iter().zip(0..).map(|((by, what), micros)| Captured { micros, channel: 0, by, what });
    let recording = Recording { name: "test".into(), target: Side::Server, events: events.collect() };
    Script::new(Conversation::frame(&recording, &Lines, None), Arc::new(Lines), None)
}

#[test]
fn replay_makes_the_recorded_offer_and_is_owed_the_choice() {
    let (script, edits) = (upgrading_script(), set(5, "x"));
    let mut exchange = Exchange::new(&script, &edits, Drive::Replay, false);
    assert_eq!(commands(&mut exchange), ["connect server", "server < STARTTLS now"]);
    assert_eq!(on(&mut exchange, says(Side::Server, "OK go\n")), ["server < TLS a b"]);
    assert_eq!(exchange.waits(), Wait::Owed);
    assert_eq!(on(&mut exchange, upgraded(Side::Server, &["b"])), ["server < GET x"]);
}

#[test]
fn after_a_refused_upgrade_nothing_more_is_said_and_the_case_is_delivered() {
    let failed = Event::Failed { channel: 0, by: Side::Server, reason: "not TLS".into() };
    for end in [Event::Quiet, failed] {
        let (script, edits) = (upgrading_script(), set(1, "never"));
        let mut exchange = Exchange::new(&script, &edits, Drive::Replay, false);
        commands(&mut exchange);
        assert_eq!(on(&mut exchange, says(Side::Server, "NO\n")), ["server < TLS a b"]);
        assert_eq!(exchange.waits(), Wait::Quiet);
        assert_eq!(on(&mut exchange, end), ["shut server"]);
        on(&mut exchange, Event::Quiet);
        assert_eq!(exchange.waits(), Wait::Nothing);
        assert_eq!(exchange.finish().shortfall, None);
    }
}

#[test]
fn live_passes_the_offer_to_the_server_and_the_choice_to_the_client() {
    let script = upgrading_script();
    let mut exchange = Exchange::new(&script, &[], Drive::Live, false);
    exchange.accept(0, Side::Client, 0, Framing::Stream);
    commands(&mut exchange);
    assert_eq!(on(&mut exchange, upgraded(Side::Client, &["c", "d"])), ["server < TLS c d"]);
    assert_eq!(on(&mut exchange, upgraded(Side::Server, &["d"])), ["client < TLS d"]);
}

fn insert(text: &'static str) -> Insert {
    Insert::bytes(text.split([' ', '\n']).next().unwrap().into(), text)
}

#[test]
fn an_inserted_message_waits_for_rest_and_its_replies_stand_for_no_step() {
    let mut twice = Insert { times: 2, ..insert("PING a\n") };
    twice.edits.extend(set(0, "b"));
    let (script, edits) = (script(), [twice.after(2)]);
    let mut exchange = Exchange::new(&script, &edits, Drive::Replay, false);
    assert_eq!(commands(&mut exchange), ["connect server", "server < LOGIN ann"]);
    assert_eq!(on(&mut exchange, says(Side::Server, "OK t0ken\n")), NONE);
    assert_eq!(on(&mut exchange, Event::Quiet), ["server < PING b"]);
    assert_eq!(on(&mut exchange, says(Side::Server, "DATA 0\n")), NONE);
    assert_eq!(on(&mut exchange, Event::Quiet), ["server < PING b"]);
    assert_eq!(on(&mut exchange, Event::Quiet), ["server < GET t0ken a"]);
    assert_eq!(on(&mut exchange, says(Side::Server, "DATA 1\n")), ["shut server"]);
    on(&mut exchange, SERVER_CLOSES);
    let ending = exchange.finish();
    assert_eq!((ending.shortfall, ending.answer), (None, Answer::Other));
}

#[test]
fn rest_is_not_awaited_before_a_first_word_or_after_the_last_close() {
    let (script, edits) = (script(), [insert("PING\n").after(0)]);
    let mut exchange = Exchange::new(&script, &edits, Drive::Replay, false);
    assert_eq!(commands(&mut exchange), ["connect server", "server < PING"]);
    on(&mut exchange, SERVER_CLOSES);
    assert_eq!(exchange.waits(), Wait::Nothing);

    let greeting = script_of([(Side::Server, "HI\n".into()), (Side::Client, "LOGIN ann\n".into())]);
    let mut exchange = Exchange::new(&greeting, &edits, Drive::Replay, false);
    assert_eq!(commands(&mut exchange), ["connect server"]);
}

#[test]
fn a_reply_to_a_repeated_message_renews_its_binding() {
    let mut script = script();
    let rest = || "rest".parse::<Path>().unwrap();
    script.bindings.push(Binding { from_step: 2, from: rest(), to: vec![(3, rest())], ..Binding::default() });
    let edits = [Insert::step("LOGIN".into(), 1).after(2), Insert::step("GET".into(), 3).after(2)];
    let mut exchange = Exchange::new(&script, &edits, Drive::Replay, false);
    on(&mut exchange, says(Side::Server, "OK first\n"));
    assert_eq!(on(&mut exchange, Event::Quiet), ["server < LOGIN ann"]);
    on(&mut exchange, says(Side::Server, "OK second\n"));
    assert_eq!(on(&mut exchange, Event::Quiet), ["server < GET second a"]);
}

#[test]
fn a_live_client_is_held_for_an_inserted_message_and_does_not_hear_its_reply() {
    let (script, edits) = (script(), [Insert::step("LOGIN".into(), 1).after(2)]);
    let mut exchange = Exchange::new(&script, &edits, Drive::Live, false);
    exchange.accept(0, Side::Client, 0, Framing::Stream);
    assert_eq!(on(&mut exchange, says(Side::Client, "LOGIN bob\n")), ["connect server", "server < LOGIN bob"]);
    assert_eq!(on(&mut exchange, says(Side::Server, "OK t\n")), ["client < OK t"]);
    assert_eq!(on(&mut exchange, says(Side::Client, "GET t a\n")), NONE);
    assert_eq!(on(&mut exchange, Event::Quiet), ["server < LOGIN bob"]);
    assert_eq!(on(&mut exchange, says(Side::Server, "NO again\n")), NONE);
    assert_eq!(on(&mut exchange, Event::Quiet), ["server < GET t a"]);
    assert_eq!(on(&mut exchange, says(Side::Server, "DATA 1\n")), ["client < DATA 1"]);
}

#[test]
fn a_case_can_wait_and_then_close_or_reset() {
    for (end, command) in [(Change::Close, "shut server"), (Change::Reset, "abort server")] {
        let (script, edits) = (script(), [Edit::at(2, Change::Delay(5)), Edit::at(2, end)]);
        let mut exchange = Exchange::new(&script, &edits, Drive::Replay, false);
        commands(&mut exchange);
        exchange.handle(100, says(Side::Server, "OK t0ken\n"));
        assert_eq!(exchange.waits(), Wait::Until(5100));
        exchange.handle(5100, Event::Woke);
        assert_eq!(commands(&mut exchange), [command]);
        assert!(exchange.is_closing() && exchange.finish().shortfall.is_none());
    }
}

#[test]
fn an_inserted_message_is_not_sent_to_a_closed_connection_or_to_destroy_a_spared_target() {
    let script = script();
    for (text, event) in [("PING\n", SERVER_CLOSES), ("WIPE\n", Event::Quiet)] {
        let edits = [insert(text).after(2)];
        let mut exchange = Exchange::new(&script, &edits, Drive::Replay, true);
        on(&mut exchange, says(Side::Server, "OK t0ken\n"));
        assert_eq!(on(&mut exchange, event), NONE);
        assert!(matches!(exchange.finish().shortfall, Some(Shortfall::Unsendable(_))));
    }
}

//! Campaigns as users write them: through a file and a command line.

use super::*;
use clap::Parser;
use serde_json::{Value, json};

const LEAST: &str = "target: d {port}\nclient: c {port}\n";

const FULL: &str = r#"
target: [daemon, -p, "{port}", --admin, "{port:admin}", -n, 007, --tls, no]
env: {LEVEL: 1.10, QUIET: no, STATE: "{dir}/state"}
connect: udp://[::1]:{port+1}
files:
  etc/d.conf: |
    server { listen {port+3}; }
clients:
  - /usr/bin/pub -p {port} -m 'a b'
  - &again pub -p {port}
  - name: pair
    background: [[sub, -p, "{port}"]]
    run: [*again, "pub -p {port} -r"]
format: formats/own.xml#Packet
statechart: none
writable: coverage
drive: Replay
cases: 10_000
time: 1m 30s
seed: 0xff
jobs: 2
out: runs/a
bindings: [{from: WELCOME, pattern: 'id=(\w+)', recode: [from-hex, u16], to: GET.token}]
tests: [{state: open, field: "words.word[1]", algorithms: [buffers]}]
dictionary: [on, '\x00\xff', on]
fail_on: {replies: ['root:x'], logs: 'panic'}
destructive: yes
pack: 4
skip_known_faults: false
leaks: false
known: [1234e567, {signature: abc, note: later}]
device: {health: "alive {port:probe}"}
rate: 0.5
timeouts: {reply: 0.25, hang: 500ms, settle: 0}
limits: {memory: 1.5 gb, processes: none}
"#;

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    flags: Flags,
}

fn flags(line: &str) -> Flags {
    Line::try_parse_from(shlex::split(&format!("midfuzz {line}")).unwrap()).unwrap().flags
}

fn load_in(folder: &Path, text: impl AsRef<[u8]>, line: &str) -> Result<Campaign, Failure> {
    std::fs::write(folder.join("c.yaml"), text).unwrap();
    Campaign::resolve(&flags(&format!("{line} {}/c.yaml", folder.display())))
}

fn load(text: impl AsRef<[u8]>, line: &str) -> Result<Campaign, Failure> {
    load_in(tempfile::tempdir().unwrap().path(), text, line)
}

fn stored(campaign: &Campaign) -> Value {
    serde_json::to_value(campaign).unwrap()
}

#[track_caller]
fn assert_fault(failure: Failure, line: usize, words: &str) {
    let shown = failure.render();
    let Failure::Source(error) = failure else { panic!("no place in: {shown}") };
    assert!(error.help.is_some() && error.to_string().contains(words), "no `{words}` in:\n{shown}");
    assert_eq!(error.line(), line, "{shown}");
}

#[test]
fn every_key_is_read_and_scalars_keep_their_spelling() {
    let campaign = load(FULL, "").unwrap();
    let places = Places { port: 10, ports: [("admin".into(), 20)].into(), dir: "/d".into(), ..Places::default() };
    let target = campaign.target.as_ref().unwrap().expand(&places);
    assert_eq!(target, ["daemon", "-p", "10", "--admin", "20", "-n", "007", "--tls", "no"]);
    assert_eq!(campaign.port_needs(), (3, vec!["admin".into(), "probe".into()]));
    assert_eq!(campaign.connect[0].to_string(), "udp://[::1]:{port+1}");
    let shapes: Vec<_> = campaign.clients.iter().map(|one| (&*one.name, one.background.len(), one.run.len())).collect();
    assert_eq!(shapes, [("pub", 0, 1), ("pub-2", 0, 1), ("pair", 1, 2)]);
    let (folder, seconds) = (campaign.folder.display(), Duration::from_secs_f64);
    let timeouts =
        Timeouts { start: seconds(30.), reply: Some(seconds(0.25)), hang: seconds(0.5), settle: seconds(0.) };
    let expected = json!({
        "env": {"LEVEL": "1.10", "QUIET": "no", "STATE": "{dir}/state"},
        "files": {"etc/d.conf": "server { listen {port+3}; }\n"},
        "format": format!("{folder}/formats/own.xml#Packet"), "statechart": "none",
        "writable": [format!("{folder}/coverage")], "out": format!("{folder}/runs/a"),
        "drive": "replay", "cases": 10000, "time": seconds(90.), "seed": 255, "jobs": 2, "rate": 0.5,
        "bindings": [{"from": "WELCOME", "pattern": r"id=(\w+)", "recode": ["from-hex", "u16"], "to": ["GET.token"]}],
        "tests": [{"state": "open", "message": null, "field": "words.word[1]", "algorithms": ["buffers"]}],
        "dictionary": ["on", r"\x00\xff"], "fail_on": {"replies": ["root:x"], "logs": ["panic"]},
        "destructive": true, "pack": 4, "skip_known_faults": false, "leaks": false,
        "known": [{"signature": "1234e567", "note": null}, {"signature": "abc", "note": "later"}],
        "timeouts": timeouts, "limits": {"memory": 3u64 << 29, "descriptors": 1000, "processes": null},
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&stored(&campaign)[key], value, "{key}");
    }
}

#[test]
fn a_campaign_survives_json_and_an_older_one_gains_defaults() {
    let campaign = stored(&load(FULL, "").unwrap());
    assert_eq!(stored(&serde_json::from_value(campaign.clone()).unwrap()), campaign);
    let older: Campaign = serde_json::from_str(r#"{"limits": {"memory": null}}"#).unwrap();
    assert_eq!((older.pack, older.limits.memory, older.limits.processes), (1, None, Some(256)));
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let folder = tempfile::tempdir().unwrap();
    let read = |text: &str| stored(&load_in(folder.path(), text, "").unwrap());
    assert_eq!(read(&format!("\u{feff}# é\r\n{}", FULL.replace('\n', "\r\n"))), read(FULL));
    assert_fault(load("\u{feff}# é\r\n\r\ntargte: x\r\n", "").unwrap_err(), 3, "did you mean `target`?");
    assert_fault(load(b"target: a\nclient: caf\xe9\n", "").unwrap_err(), 2, "UTF-8");
}

#[test]
fn flags_override_the_file_and_are_enough_alone() {
    let line = "--client 'a {port}' 'b {port}' --time 5 --drive auto --no-skip --log l --message M --out here";
    let campaign = load(format!("{LEAST}time: 1h\ndrive: live\nseed: 3\ndevice: {{health: h}}"), line).unwrap();
    assert_eq!(campaign.clients.iter().map(|client| &*client.name).collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!((campaign.time, campaign.drive, campaign.seed), (Some(Duration::from_secs(5)), None, Some(3)));
    assert!(!campaign.skip_known_faults && campaign.device.health.is_some() && campaign.device.log.is_some());
    assert_eq!(campaign.tests[0].message.as_deref(), Some("M"));
    let current = current_folder().unwrap();
    assert_eq!(campaign.out, Some(current.join("here")));
    assert_eq!(load(LEAST, "--client 'a {port}'").unwrap().clients[0].name, "a");

    let alone = Campaign::resolve(&flags("--target 'd {port}' --client 'c {port}'")).unwrap();
    assert_eq!((alone.folder, alone.connect), (current, vec![Address::default()]));
}

#[test]
fn each_mistake_in_a_file_is_shown_at_its_line_with_what_to_try() {
    let mistakes = [
        ("fromat: mqtt", 3, "did you mean `format`?"),
        ("timeouts:\n  hnag: 1s", 4, "did you mean `hang`?"),
        ("resume: true", 3, "flag only"),
        ("drive: repaly", 3, "did you mean `replay`?"),
        ("time: soon", 3, "30s"),
        ("time: 1e300", 3, "ten years"),
        ("cases: -1", 3, "whole number"),
        ("jobs: 0", 3, "from 1 to 1024"),
        ("rate: .nan", 3, "above 0"),
        ("limits: {memory: 128}", 3, "512MB"),
        ("leaks: maybe", 3, "true or false"),
        ("target: again", 3, "each key once"),
        ("env:\n\tA: b", 4, "tabs"),
        ("env:\n  A: {port}", 4, "quotes"),
        ("env: [A=b]", 3, "key: value"),
        ("fail_on:\n  logs:\n    - ok\n    - 'a('", 6, "unclosed group"),
        ("fail_on: {logs: 'a|'}", 3, "matches anything"),
        ("dictionary: ['a\\q']", 3, "backslash"),
        ("dictionary_files: [absent.dict]", 3, "cannot read"),
        ("bindings:\n  - to: A.b", 4, "from:"),
        ("files:\n  a: x\n  ../b: x", 5, "inside {dir}"),
        ("files: {/etc/b: x}", 3, "inside {dir}"),
        ("files:\n  a: x\n  a/b: x", 5, "already a file"),
        ("device:\n  log: tail f | grep x", 4, "no shell"),
        ("device:\n  health: ping {prot}", 4, "did you mean `{port}`?"),
        ("device:\n  log: l\n  restart: r", 5, "itself restarts"),
        ("clients: [x]", 2, "both"),
        ("connect: tcp://192.0.2.1:1", 3, "--allow-remote 192.0.2.1"),
        ("allow_remote: 192.0.2.1\nconnect: tcp://192.0.2.1:1", 4, "loopback alone"),
        ("---\nseed: 1", 4, "one campaign"),
    ];
    for (text, line, words) in mistakes {
        assert_fault(load(format!("{LEAST}{text}\n"), "").unwrap_err(), line, words);
    }
}

#[test]
fn a_campaign_that_contradicts_itself_is_refused() {
    let refusal = |line: &str| Campaign::resolve(&flags(line)).unwrap_err().render();
    assert!(refusal("--target d").contains("no client or recording"));
    assert!(refusal("--client 'c {port}'").contains("no target"));
    assert!(refusal("--client 'c {port}' --connect udp://127.0.0.1:{port}").contains("to attach, write the address"));
    assert!(refusal("--target d --recording r --drive live").contains("--drive: the live drive needs a client"));
    assert_fault(load("target: d\nclients:\n  - a {port}\n  - b 1883", "").unwrap_err(), 4, "bypass");
    let through_a_file = "target: d\nfiles: {c.conf: 'port {port}'}\nclient: c ";
    assert!(load(format!("{through_a_file}{{dir}}/c.conf"), "").is_ok());
    assert_fault(load(through_a_file, "").unwrap_err(), 3, "bypass");
}

#[test]
fn permission_for_a_remote_host_can_be_asked_for_again() {
    let campaign =
        Campaign::resolve(&flags("--client c{port} --connect tcp://d.test:1 --allow-remote D.test")).unwrap();
    let later: Campaign = serde_json::from_value(stored(&campaign)).unwrap();
    assert!(later.check_remote(&[]).unwrap_err().render().contains("--allow-remote d.test"));
    assert_eq!(later.check_remote(&["d.test".into()]), Ok(()));
}

#[test]
fn a_later_error_is_shown_at_its_line_or_with_its_flag() {
    let campaign = load(format!("{LEAST}format: a\ntests:\n  - message: A\n  - message: B\n"), "--format b").unwrap();
    assert_fault(campaign.fault("tests", 1, "no such message", "try A"), 6, "try A");
    assert_eq!(campaign.fault("format", 0, "unknown", "try"), Failure::Usage("--format: unknown\nhelp: try".into()));
}

#[test]
fn both_kinds_of_dictionary_file_join_the_inline_words() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    write("afl", "\u{feff}# words\r\n\r\nkw@2 = \"a\\x00\\\"\"\r\n\"b\\\\\"\r\n");
    write("plain", "C:\\dir\nx=1\n\nfirst\n");
    let text = format!("{LEAST}dictionary: [first]\ndictionary_files: [afl, plain]");
    assert_eq!(load_in(folder.path(), &text, "").unwrap().dictionary, ["first", "a\0\"", "b\\", "C:\\dir", "x=1"]);
    write("afl", "\"a\"\nb=\"open\n");
    assert_fault(load_in(folder.path(), &text, "").unwrap_err(), 2, "afl:2");
}

#[test]
fn a_signature_may_be_pasted_without_quotes() {
    assert_eq!(load(format!("{LEAST}known:\n  - hang: busy loop"), "").unwrap().known[0].signature, "hang: busy loop");
}

#[test]
fn a_file_past_the_limits_is_refused() {
    assert!(load(vec![b'#'; 5 << 20], "").unwrap_err().render().contains("limit of 4 MB"));
    let level = |n: usize| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n}, ").repeat(9));
    for text in [format!("a0: &a0 x\n{}", (0..12).map(level).collect::<String>()), format!("a: {}", "[".repeat(9999))] {
        let shown = load(text, "").unwrap_err().render();
        assert!(shown.contains("may nest 16 deep and use 1000 aliases"), "{shown}");
    }
}

#[test]
fn no_prefix_of_a_campaign_panics_or_loses_its_place() {
    let text = FULL.replace("pub", "püb");
    for (end, _) in text.char_indices() {
        let source = Source { file: "c.yaml".into(), text: text[..end].into() };
        if let Err(failure) = Campaign::assemble(Some(source), Setting::empty(), "/".into(), Path::new("/")) {
            assert!(failure.render().contains("c.yaml"), "{}", failure.render());
        }
    }
}

#[test]
fn what_is_composed_from_flags_loads_back_equal() {
    let folder = tempfile::tempdir().unwrap();
    let line = r#"--target "d -H 'a: b' '#' {port}" --client "'c\d' {port}" --client "{dir}/é '
' {port}" --format own.xml#R --writable w --state null --algorithm a,b --no-skip --health no --time 30 --out o"#;
    let (file, text) = compose(&flags(&format!("{}/c.yaml {line}", folder.path().display())), &[]).unwrap();
    assert_eq!(file, folder.path().join("c.yaml"));
    let direct = Campaign { folder: folder_of(&file).unwrap(), ..Campaign::resolve(&flags(line)).unwrap() };
    assert_eq!(stored(&load_in(folder.path(), text, "").unwrap()), stored(&direct));
}

#[test]
fn the_template_shows_every_key_with_an_example_that_reads() {
    let (_, template) = compose(&Flags::default(), &[]).unwrap();
    let examples = template.split("\n\n").skip(1).flat_map(|section| section.lines().skip(1));
    let settings = yaml::parse(&examples.map(|line| format!("{}\n", &line[2..])).collect::<String>()).unwrap();
    let shown: std::collections::BTreeSet<&str> = settings.entries().unwrap().iter().map(|entry| &*entry.key).collect();
    assert_eq!(shown, read::KEYS.iter().copied().filter(|key| *key != "client").collect());
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("words.dict"), "w").unwrap();
    assert_eq!(read::campaign(&settings, folder.path().into(), folder.path()).unwrap().limits, Limits::default());
}

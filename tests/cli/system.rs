//! Datasets, simulated devices and disturbances, with Debian's mosquitto and the controller of examples/heating.

use crate::support::{Bench, Running, free_port, program, wait_until};
use serde_json::{Value, json};
use std::net::TcpStream;

const CONF: &str = "listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n";

fn broker(bench: &Bench, port: u16, more: &str) -> Running {
    let name = format!("{port}.conf");
    // It keeps the test's user, so that it can read the bench's files.
    bench.write(&name, format!("user root\n{}{more}", CONF.replace("{port}", &port.to_string())));
    let mut broker = Running::start(&mut bench.command("/usr/sbin/mosquitto", &format!("-c {name}")), "");
    wait_until("the broker listens", || broker.has_ended() || TcpStream::connect(("127.0.0.1", port)).is_ok());
    assert!(!broker.has_ended(), "{}", broker.wait());
    broker
}

fn lines(bench: &Bench, file: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(bench.path(file)).unwrap_or_default();
    text.lines().filter_map(|line| line.parse().ok()).collect()
}

/// The time and payload of each event on a topic.
fn on(bench: &Bench, file: &str, topic: &str) -> Vec<(f64, Value)> {
    let own = lines(bench, file).into_iter().filter(|line| line["topic"] == topic);
    own.map(|line| (line["time"].as_f64().unwrap(), line["payload"].clone())).collect()
}

fn record(bench: &Bench, flags: &str, file: &str) -> Running {
    let mut recorder = bench.start(&format!("dataset record {flags} -o {file} --json"));
    wait_until("it records", || recorder.has_ended() || !lines(bench, file).is_empty());
    recorder
}

fn publish(bench: &Bench, flags: &str) {
    Running::start(&mut bench.command("mosquitto_pub", &format!("-h 127.0.0.1 -q 1 {flags}")), "").wait().exits(0);
}

fn controller(flags: &str) -> String {
    format!("{} {{port}}", program("../../examples/heating/controller", flags).display())
}

fn heating(system: Value) -> Bench {
    let temperature = json!({"min": 18, "max": 22, "step": 1, "start": 18, "pattern": "cycle"});
    let hall = json!({"name": "hall", "topic": "home/{name}/climate", "measurements": {"temperature": temperature}});
    let own = json!({
        "broker": "/usr/sbin/mosquitto -c {dir}/conf", "sensors": [hall], "actuators": ["home/+/valve", "home/alarm"],
        "duration": 12, "speed": "max", "quiet": "5ms",
    });
    let bench = Bench::new(json!({"target": controller(""), "files": {"conf": CONF}, "format": null, "system": own}));
    bench.amend(json!({"system": system}));
    bench
}

#[test]
fn a_recording_outlasts_its_broker_and_feeds_a_twin() {
    let (bench, [live, twin]) = (Bench::new(json!({})), [free_port(), free_port()]);
    let (first, _twin) = (broker(&bench, live, ""), broker(&bench, twin, ""));
    let at_twin = record(&bench, &format!("--connect tcp://127.0.0.1:{twin} --sensor '#' --events 2"), "twin");
    let flags =
        format!("--connect tcp://127.0.0.1:{live} --sensor 'a/#' --actuator a/out --forward tcp://127.0.0.1:{twin}");
    let recorder = record(&bench, &flags, "day");
    let await_lines = |count| wait_until("it has been written", || lines(&bench, "day").len() == count);
    publish(&bench, &format!("-p {live} -t a/in -m 1"));
    publish(&bench, &format!("-p {live} -t a/out -m on"));
    await_lines(3);
    first.kill();
    await_lines(4);
    let _second = broker(&bench, live, "");
    await_lines(5);
    publish(&bench, &format!("-p {live} -t a/in -m 2"));
    assert_eq!(at_twin.wait().exits(0).count("sensor_events"), 2);
    await_lines(6);
    recorder.kill();
    let all = lines(&bench, "day");
    let kinds: Vec<&str> =
        all[1..].iter().map(|line| line["role"].as_str().or(line["mark"].as_str()).unwrap()).collect();
    assert_eq!(
        (&all[0]["origin"], kinds),
        (&json!("recorded"), vec!["sensor", "actuator", "gap", "resumed", "sensor"])
    );
    assert_eq!(on(&bench, "twin", "a/in").into_iter().map(|it| it.1).collect::<Vec<_>>(), ["1", "2"]);
    assert!(bench.midfuzz("dataset info day --json").exits(0).json()["gaps"][0]["to"].is_number());
    bench.midfuzz(&format!("dataset record {flags} -o day")).exits(2).says(&["never overwritten"]);
}

#[test]
fn a_broker_with_tls_and_a_password_is_recorded() {
    let (bench, port) = (Bench::new(json!({})), free_port());
    let run = |program, line: &str| Running::start(&mut bench.command(program, line), "").wait().exits(0);
    for name in ["own", "other"] {
        let subject = "-subj /CN=t -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        run("openssl", &format!("req -x509 {key} {subject} -keyout {name}.key -out {name}.pem"));
    }
    run("mosquitto_passwd", "-c -b users 1 1");
    let _broker =
        broker(&bench, port, "certfile own.pem\nkeyfile own.key\npassword_file users\nallow_anonymous false\n");
    publish(&bench, &format!("-p {port} --cafile own.pem -u 1 -P 1 -t a -m kept -r"));
    let line = |ca| format!("dataset record --connect tls://127.0.0.1:{port} --ca {ca} --sensor a --events 1 -o day");
    bench.midfuzz(&line("own.pem")).exits(3).says(&["not_authorized"]);
    bench.midfuzz(&line("other.pem")).exits(3).says(&["certificate"]);
    let mut command = bench.command(crate::support::MIDFUZZ, &line("own.pem"));
    Running::start(command.envs(["USERNAME", "PASSWORD"].map(|it| (format!("MIDFUZZ_SOURCE_{it}"), "1"))), "")
        .wait()
        .exits(0);
    assert_eq!(on(&bench, "day", "a")[0].1, "kept");
}

#[test]
fn sensors_report_each_type_in_each_form() {
    let all = json!({
        "on": {"type": "boolean"}, "count": {"type": "integer", "min": -3, "max": 3, "pattern": "random"},
        "heat": {"min": 1.5, "max": 2.5, "object": 3303}, "mode": {"type": "enum", "values": ["eco", "off"]},
    });
    let sensors = json!([
        {"name": "j", "topic": "j/{n}", "clones": 2, "measurements": all},
        {"name": "i", "topic": "i", "report": "ipso", "measurements": all},
        {"name": "p", "topic": "p", "report": "plain", "every": 50, "measurements": {"mode": all["mode"]}},
    ]);
    let bench = heating(json!({"sensors": sensors, "duration": 100}));
    for (file, seed) in [("a", 1), ("same", 1), ("other", 2)] {
        bench.midfuzz(&format!("dataset generate campaign.yaml --seed {seed} -o {file}")).exits(0);
    }
    assert!(bench.read("a") == bench.read("same") && on(&bench, "a", "i") != on(&bench, "other", "i"));
    assert_eq!([&lines(&bench, "a")[0]["origin"], &lines(&bench, "a")[0]["from"]], ["generated", "campaign.yaml"]);
    let ipso = json!([
        {"bn": "/3200/0/", "n": "5500", "vb": false}, {"bn": "/3300/0/", "n": "5700", "v": 0},
        {"bn": "/3303/0/", "n": "5700", "v": 2.0}, {"bn": "/3341/0/", "n": "5527", "vs": "eco"},
    ]);
    assert_eq!(on(&bench, "a", "i")[0].1, ipso);
    assert_eq!(on(&bench, "a", "p").into_iter().map(|it| it.1).collect::<Vec<_>>(), ["eco", "off"]);
    let [one, two] = ["j/1", "j/2"].map(|topic| on(&bench, "a", topic));
    assert!(one.len() == 100 && two[0].0 == 0.5 && one[50].1 != two[50].1);
    let counts: std::collections::BTreeSet<_> = one.iter().map(|it| it.1["count"].as_i64().unwrap()).collect();
    assert!(
        counts.into_iter().eq(-3..=3) && one.iter().all(|it| (1.5..=2.5).contains(&it.1["heat"].as_f64().unwrap()))
    );
}

#[test]
fn each_disturbance_does_what_its_name_says() {
    let bench = Bench::new(json!({"format": null}));
    let line =
        |at| json!({"time": at, "role": "sensor", "topic": "a", "payload": {"ts": at, "t1": at}}).to_string() + "\n";
    bench.write("day", (0..9).map(line).collect::<String>());
    let told = |kind: &str, flags: &str| {
        _ = std::fs::remove_file(bench.path("out"));
        bench.midfuzz(&format!("dataset mutate day --disturbance {kind} {flags} -o out")).exits(0);
        assert_eq!([&lines(&bench, "out")[0]["origin"], &lines(&bench, "out")[0]["from"]], ["mutated", "day"]);
        on(&bench, "out", "a").iter().map(|it| it.1["t1"].to_string()).collect::<Vec<_>>().join(" ")
    };
    let all = [
        ("stuck", "3 3 3 3 3 3"),
        ("out-of-range", "808 4 5 6 7 8"),
        ("invalid", "\"NaN\" 4 5 6 7 8"),
        ("low-battery", "3 6"),
        ("flat-battery", "3 5"),
        ("flood", &format!("{}4 5 6 7 8", "3 ".repeat(1001))),
        ("silent", ""),
        ("gateway-down", "3"),
        ("reordered", "4 3 5 6 7 8"),
        ("dropped", "4 5 6 7 8"),
        ("added", "3 3 4 5 6 7 8"),
        ("changed", "8 4 5 6 7 8"),
    ];
    for (kind, rest) in all {
        assert_eq!(told(kind, ""), format!("0 1 2 {rest}").trim(), "{kind}");
    }
    bench.amend(json!({"system": {"disturbances": [{"kind": "late", "at": 1, "timeout": 10}]}}));
    told("late", "--campaign campaign.yaml");
    assert_eq!(on(&bench, "out", "a")[1..4].iter().map(|it| it.0).collect::<Vec<_>>(), [1.0, 11.2, 12.2]);
    bench.amend(json!({"system": {"disturbances": [{"kind": "flood", "count": 5000}]}}));
    bench.midfuzz("dataset mutate day --disturbance flood --campaign campaign.yaml -o x").exits(2).says(&["1 to 4096"]);
}

#[test]
fn clones_repeat_a_live_sensor_and_no_report_is_lost() {
    let [live, test] = [free_port(), free_port()];
    let copies = json!({"name": "copy", "topic": "copy/{n}", "clones": 150, "live": true, "from": "real", "qos": 1});
    let source = format!("tcp://127.0.0.1:{live}");
    let bench =
        heating(json!({"sensors": [copies], "source": source, "speed": null, "duration": null, "actuators": "out"}));
    let _brokers = [broker(&bench, live, ""), broker(&bench, test, "")];
    let counter = record(&bench, &format!("--connect tcp://127.0.0.1:{test} --sensor 'copy/+' --events 150"), "heard");
    let simulator = bench.start(&format!("simulate campaign.yaml --connect tcp://127.0.0.1:{test} -o sent --json"));
    wait_until("the devices are connected", || !lines(&bench, "sent").is_empty());
    publish(&bench, &format!("-p {live} -t real -m 7"));
    counter.wait().exits(0);
    publish(&bench, &format!("-p {test} -t out -m on"));
    wait_until("the actuator has been told", || !on(&bench, "sent", "out").is_empty());
    let ran = simulator.interrupt().exits(0);
    assert_eq!([ran.count("connections"), ran.count("sent"), ran.count("collected")], [150, 150, 1]);
    assert!((1..=150).all(|n| on(&bench, "heard", &format!("copy/{n}"))[0].1 == "7"));
    bench.run("").exits(2).says(&["cannot have a live sensor"]);
}

#[test]
fn two_builds_behind_a_broker_differ_only_under_a_disturbance() {
    let bench = heating(json!({"disturbances": ["stuck", "dropped"]}));
    bench.amend(json!({"target": controller("-DBLIND"), "reference": controller("")}));
    let ran = bench.run("--algorithm disturbances");
    ran.proves("difference", "home/alarm differs");
    assert_eq!(bench.failed("run").iter().map(|case| &*case.algorithm).collect::<Vec<_>>(), ["stuck"]);
    bench.replays("F1");
    bench.leaves_no_process();
}

#[test]
fn a_lost_gateway_leaves_its_will_and_payloads_get_the_test_logic() {
    let will = json!({"topic": "home/alarm", "payload": "{name} is gone"});
    let sensor =
        json!({"name": "a", "topic": "home/a/climate", "will": will, "measurements": {"temperature": {"values": 7}}});
    let gone = json!({"topic": "home/alarm", "payload": "a is gone"});
    let disturbances = json!([{"kind": "gateway-down", "expect": gone}, {"kind": "silent", "never": gone}]);
    let bench = heating(json!({"sensors": [sensor], "duration": 3, "speed": 200, "disturbances": disturbances}));
    let [] = bench.run("--cases 15").finds();
    let outcomes = bench.outcomes("run");
    assert_eq!(
        outcomes[..3].iter().map(|it| &*it.case.algorithm).collect::<Vec<_>>(),
        ["unchanged", "gateway-down", "silent"]
    );
    assert!(
        outcomes[3..].iter().flat_map(|it| &it.case.edits).any(|edit| edit.path.ends_like("member.value.real.whole"))
    );
}

#[test]
fn outputs_are_held_against_an_edited_dataset_up_to_its_gap() {
    let bench = heating(json!({"disturbances": "none", "datasets": "day"}));
    let report = |time, degrees| json!({"time": time, "role": "sensor", "topic": "home/a/climate", "payload": {"temperature": degrees}});
    let told = |time, what| json!({"time": time, "role": "actuator", "topic": "home/a/valve", "payload": what});
    let write = |events: &[Value]| bench.write("day", events.iter().map(|it| format!("{it}\n")).collect::<String>());
    write(&[report(0, 15), told(0.1, "open"), json!({"time": 1, "mark": "gap"}), report(2, 25)]);
    let [] = bench.run("--algorithm unchanged").says(&["gap at 1.000 s"]).finds();
    write(&[report(0, 15), told(0.1, "open"), report(2, 25), report(3, 25)]);
    bench.run_into("edited", "--algorithm unchanged").proves("difference", "home/a/valve differs");
    assert_eq!(bench.findings("edited")[0].reproducer[0].edits.len(), 1, "the last report is left out");
    write(&[report(0, 15), told(0.1, "open"), report(2, 25), report(4, 25), told(4.1, "closed")]);
    let [] = bench.run_into("untimed", "--algorithm unchanged").finds();
    bench
        .amend(json!({"compare": {"timing": "1s"}}))
        .run_into("timed", "--algorithm unchanged")
        .proves("difference", "valve");
    assert!(bench.findings("timed")[0].symptom.detail.contains("gave 2.000 s where the recording has 4.100 s"));
}

//! TLS from the first byte and after STARTTLS: what each side is told, the user's keys, and the key log.

use super::{bench, carried, dictionary, finds_the_fault, is_refused, passes, transcript};
use crate::support::{Bench, MIDFUZZ, Running, words};
use serde_json::{Value, json};

const KEYS: &str = "--cert {cert} --key {key}";

fn over_tls(daemon: &str, client: &str, tls: Value) -> Bench {
    let keys = json!({"connect": "tls://127.0.0.1:{port}", "tls": tls});
    bench(&format!("tcp:{{port}} {daemon}"), &format!("tcp:{{port}} {client}"), keys)
}

/// Makes `NAME.pem` and `NAME.key`: a certificate for localhost that signs itself.
fn make_pair(bench: &Bench, name: &str) {
    let line = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem \
         -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE"
    );
    assert!(bench.command("openssl", &line).output().expect("the tests need openssl").status.success());
}

/// What the daemon says of its connection, unmutated.
fn told(bench: &Bench) -> String {
    let folder = tempfile::tempdir().unwrap().path().to_owned();
    bench.midfuzz(&format!("record campaign.yaml --out {}", folder.display())).exits(0);
    let recorded = format!("{:?}", midfuzz_reports::read_recordings(&folder).unwrap());
    std::fs::remove_dir_all(folder).unwrap();
    recorded.split_once("YOU ").and_then(|(_, rest)| rest.split_once("\\n")).expect(&recorded).0.to_owned()
}

#[test]
fn a_fault_is_found_through_tls_with_the_clients_name_and_protocols() {
    for drive in ["replay", "live"] {
        let client = "--tls --ca {ca} --name box.test --alpn one,two --chosen two WHO 'PUT a'";
        let bench = over_tls(&format!("--tls {KEYS} --alpn two"), client, json!({}));
        bench.amend(json!({"tests": [{"message": "PUT", "field": "word", "algorithms": "dictionary"}]}));
        finds_the_fault(&bench, &format!("--drive {drive}"));
        let handshake = [r#"starts TLS with "box.test" ("one", "two")"#, r#"accepts TLS ("two")"#];
        assert_eq!(transcript(&bench)[..2], handshake);
        let shown = bench.midfuzz(&format!("replay run {}", bench.outcomes("run")[0].case.id)).to_string();
        assert!(shown.contains("YOU name=box.test alpn=two"), "{shown}");
    }
}

#[test]
fn a_plain_client_is_served_plain_whoever_speaks_first() {
    for (greeting, drive) in [("", "replay"), ("--greeting", "replay"), ("--greeting", "live")] {
        let bench = over_tls(&format!("--tls {KEYS} {greeting}"), &format!("{greeting} 'PUT a'"), json!({}));
        finds_the_fault(&bench, &format!("--drive {drive}"));
    }
}

#[test]
fn the_campaign_overrides_the_name_the_protocols_and_the_version() {
    let tls = json!({"server_name": "other.test", "alpn": "three", "version": "1.2"});
    let bench = over_tls(&format!("--tls {KEYS} --alpn two,three"), "--tls --ca {ca} --alpn two WHO", tls);
    assert_eq!(told(&bench), "name=other.test alpn=three client=None TLSv1.2");
}

#[test]
fn sessions_are_resumed_unless_the_campaign_says_not() {
    for (resume, status) in [(true, 3), (false, 0)] {
        let bench = over_tls(&format!("--tls {KEYS}"), "--tls --ca {ca} WHO 'PUT a'", json!({"resume": resume}));
        let ran = bench.amend(json!({"fail_on": {"logs": "resumed"}})).midfuzz("check campaign.yaml").exits(status);
        assert_eq!(ran.to_string().contains("resumed"), resume, "{ran}");
    }
}

#[test]
fn a_client_certificate_is_the_users_or_else_the_authoritys() {
    let bench = over_tls(&format!("--tls {KEYS} --ca {{ca}}"), "--tls --ca {ca} WHO", json!({}));
    assert_eq!(told(&bench), "name=localhost alpn=None client=midfuzz TLSv1.3");

    let bench = over_tls(&format!("--tls {KEYS} --ca alice.pem"), "--tls --ca {ca} WHO", json!({}));
    make_pair(&bench, "alice");
    is_refused(&bench, 3, &["requires a client certificate", "tls.client_cert"]);
    bench.amend(json!({"tls": {"client_cert": "alice.pem", "client_key": "alice.key"}}));
    assert!(told(&bench).contains("client=alice"));
}

#[test]
fn the_users_keys_serve_the_client_and_check_the_target() {
    let bench = over_tls("--tls --cert box.pem --key box.key", "--tls --ca box.pem WHO", json!({}));
    ["box", "other"].into_iter().for_each(|name| make_pair(&bench, name));
    is_refused(&bench, 3, &["trust midfuzz's certificate", "{ca}"]);
    bench.amend(json!({"tls": {"cert": "box.pem", "key": "other.key"}}));
    is_refused(&bench, 2, &["campaign.yaml", "other.key does not belong"]);
    bench.amend(json!({"tls": {"cert": "box.key", "key": "box.key"}}));
    is_refused(&bench, 2, &["box.key holds no certificate"]);
    bench.amend(json!({"tls": {"cert": "box.pem", "ca": "other.pem"}}));
    is_refused(&bench, 3, &["nothing in `tls.ca` signed it"]);
    bench.write("saved.pem", format!("\u{feff}{}", bench.read("box.pem").replace('\n', "\r\n")));
    bench.amend(json!({"tls": {"cert": "saved.pem", "ca": "saved.pem", "server_name": "other.test"}}));
    is_refused(&bench, 3, &["not valid for name", "tls.server_name"]);
    bench.amend(json!({"tls": {"server_name": null}}));
    assert!(told(&bench).starts_with("name=localhost"));
}

#[test]
fn a_target_that_does_not_speak_tls_is_named_as_the_cause() {
    let bench = over_tls("--greeting", "--tls --ca {ca} WHO", json!({}));
    is_refused(&bench, 3, &["does not speak TLS", "HELLO", "`tcp://`"]);
    let bench = over_tls(&format!("--tls {KEYS}"), "--tls --ca box.pem WHO", json!({}));
    make_pair(&bench, "box");
    is_refused(bench.amend(json!({"connect": null})), 3, &["starts with a TLS handshake", "tls://"]);
}

fn with_starttls(address: &str) -> Bench {
    let client = format!("{address} --greeting --ca {{ca}} --name box.test 'STARTTLS now' WHO 'PUT a'");
    bench(&format!("{address} --greeting {KEYS}"), &client, json!({}))
}

#[test]
fn a_fault_is_found_after_starttls() {
    for (address, drive) in [("tcp:{port}", "replay"), ("tcp:{port}", "live"), ("unix:{socket}", "replay")] {
        let bench = with_starttls(address);
        bench.amend(json!({"tests": [{"message": "PUT", "field": "word", "algorithms": "dictionary"}]}));
        finds_the_fault(&bench, &format!("--drive {drive}"));
        assert_eq!(
            transcript(&bench)[..5],
            ["HELLO", "STARTTLS now", "OK", r#"starts TLS with "box.test""#, "accepts TLS"]
        );
    }
}

/// A case that waited for the timeout would outlast the test.
#[test]
fn a_case_that_makes_the_target_refuse_the_upgrade_ends_and_passes() {
    for drive in ["replay", "live"] {
        let bench = with_starttls("tcp:{port}");
        let tests = json!([{"message": "STARTTLS", "algorithms": "empty"}, {"message": "STARTTLS", "field": "end", "algorithms": "dictionary"}]);
        bench.amend(json!({"tests": tests, "dictionary": ["no end"], "timeouts": {"reply": "1h"}}));
        let ran = bench.run(&format!("--drive {drive}")).exits(0);
        assert!(passes(&bench) > 1 && ran.json()["inconclusive"] == 0, "{ran}");
    }
}

#[test]
fn a_client_is_tested_through_tls_and_starttls() {
    let kinds = [
        ("tls", "--tls", "GET", "replay"),
        ("tls", "--tls", "GET", "live"),
        ("tcp", "", "'STARTTLS now' GET", "replay"),
    ];
    for (scheme, tls, lines, drive) in kinds {
        let bench = Bench::new(json!({
            "target": carried(&format!("client tcp:{{port}} {tls} --ca {{ca}} --alpn one,two --chosen two {lines}")),
            "server": carried(&format!("daemon tcp:{{port}} {tls} {KEYS} --alpn two")),
            "connect": format!("{scheme}://127.0.0.1:{{port}}"),
            "tests": [{"message": "OK", "field": "word", "algorithms": "dictionary"}],
            "dictionary": dictionary(),
        }));
        finds_the_fault(&bench, &format!("--drive {drive}"));
    }
}

/// In a network of its own, where the test may capture. It ends once the client's words can be read in the capture.
const CAPTURE: &str = r#"
ip link set lo up
dumpcap -q -i lo -w - >all.pcapng 2>dumpcap.log & capture=$!
eval "exec $DAEMON" >daemon.log & daemon=$!
trap 'kill $capture $daemon' EXIT
within() { for _ in $(seq 300); do "$@" && return; sleep 0.1; done; cat dumpcap.log; return 1; }
within grep -q listening daemon.log
within test -s all.pcapng
"$MIDFUZZ" run campaign.yaml --out run
decrypts() { tshark -r all.pcapng -d tcp.port==4433,tls -o tls.keylog_file:run/tls-keys.log -x 2>/dev/null | grep -q Swordfish; }
within decrypts
! grep -q Swordfish all.pcapng
"#;

#[test]
fn tshark_decrypts_a_capture_with_the_key_log() {
    let bench = over_tls("", "--tls --ca {ca} 'PUT Swordfish'", json!({}));
    bench.amend(json!({"target": null, "connect": "tls://127.0.0.1:4433", "tests": words("empty")}));
    make_pair(&bench, "box");
    bench.write("capture.sh", CAPTURE);
    let mut unshare = bench.command("unshare", "--map-root-user --net bash -e capture.sh");
    unshare.env("MIDFUZZ", MIDFUZZ).env("DAEMON", carried("daemon tcp:4433 --tls --cert box.pem --key box.key"));
    Running::start(&mut unshare, "").wait().exits(0);
}

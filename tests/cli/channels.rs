//! Conversations with more than one connection or port, and conversations taken from captures.

use crate::brief::brief;
use crate::support::{Bench, words};
use serde_json::json;

#[test]
fn a_fault_behind_ftps_data_channel_is_found_passive_and_active_in_both_drives() {
    for mode in ["--disable-epsv --no-ftp-skip-pasv-ip", "--disable-eprt -P 127.0.0.1"] {
        for drive in ["replay", "live"] {
            let bench = Bench::new(json!({
                "target": brief("", "ftp {port}"),
                "client": format!("curl -qsS --noproxy '*' {mode} -T sample.txt ftp://127.0.0.1:{{port}}/"),
                "format": "ftp",
                "drive": drive,
                "tests": [{"message": "data", "algorithms": ["buffer"]}],
            }));
            bench.write("sample.txt", "NAME ann");
            bench.run("").proves("crash", "take_name");
            bench.replays("F1");
        }
    }
}

#[test]
fn a_second_port_and_a_connection_for_each_command_make_one_conversation() {
    let commands = [brief("", "serve {port}"), brief("", "fetch {port}"), brief("", "talk")];
    let [serve, fetch, talk] = commands.each_ref().map(|command| command.as_str().unwrap());
    // The second port stands in front of the faulty program, as inetd would.
    let inetd = "import socket, subprocess, sys\n\
                 listener = socket.create_server(('127.0.0.1', int(sys.argv[1])))\n\
                 subprocess.Popen(sys.argv[2].split())\n\
                 while True:\n    \
                 with listener.accept()[0] as peer: subprocess.run(sys.argv[3].split(), stdin=peer, stdout=peer)";
    let ask = "bash -c 'exec 3<>/dev/tcp/127.0.0.1/$0; echo NAME bob >&3; read reply <&3' {port+1}";
    let bench = Bench::new(json!({
        "target": ["python3", "-c", inetd, "{port+1}", serve, talk],
        "clients": [{"run": [fetch, ask, fetch]}],
        "tests": [{"message": "NAME", "field": "word", "algorithms": ["buffer"]}],
    }));
    let checked = bench.midfuzz("check campaign.yaml --json").exits(0).json();
    assert_eq!(checked["conversations"][0]["messages"].as_array().unwrap().len(), 6);
    bench.run("").proves("crash", "take_name");
    bench.replays("F1");
}

#[test]
fn a_capture_is_replayed_to_the_target_and_finds_the_fault_again() {
    let bench = Bench::new(
        json!({"target": brief("", "fetch {port}"), "server": brief("", "serve {port}"), "tests": words("buffer")}),
    );
    bench.run_into("first", "").proves("crash", "take_name");
    // The exported capture holds the failing reply, so a mended client is the one that can take it as valid.
    let capture = "first/findings/F1/exchange.pcapng";
    bench.amend(json!({"server": null, "role": "client", "captures": [capture]}));
    bench.run_into("second", "").exits(3).says(&["with nothing changed", "take_name"]);
    bench.run_into("second", "--connect udp://127.0.0.1:{port}").exits(2).says(&["is a stream", "tcp://"]);
    bench.amend(json!({"target": brief("-DMENDED", "fetch {port}")}));
    let [] = bench.run_into("third", "").finds();
}

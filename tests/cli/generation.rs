//! Messages that no client sent: on the command line, and in a run.

use crate::support::{Bench, client, daemon};
use serde_json::json;

#[test]
fn generated_files_parse_and_the_seed_decides_them() {
    let bench = Bench::new(json!({}));
    for (seed, folder) in [(1, "one"), (1, "again"), (2, "other")] {
        bench.midfuzz(&format!("format generate --format json --count 3 --seed {seed} -o {folder}")).exits(0);
    }
    let all = |folder: &str| [1, 2, 3].map(|nth| bench.read(&format!("{folder}/{nth}")));
    assert!(all("one") == all("again") && all("one") != all("other"));
    for text in all("one").iter().chain(&all("other")) {
        serde_json::from_str::<serde::de::IgnoredAny>(text).unwrap_or_else(|error| panic!("{text}: {error}"));
    }
    bench.midfuzz("format generate mqtt --message CONECT").exits(2).says(&["did you mean `CONNECT`?"]);
}

#[test]
fn a_fault_in_a_field_of_a_message_that_no_client_sent_is_found() {
    let tests = json!([{"algorithms": ["generation", "integer", "number", "empty"]}]);
    let clients = json!([{"run": [client(&["PING"])]}]);
    let bench =
        Bench::new(json!({"target": daemon("faults", &[]), "clients": clients, "tests": tests, "format": "f.mfdl"}));
    bench.write(
        "f.mfdl",
        r#"<format>
             <choice name="line" on="$sender" inline="true">
               <choice name="request" when="'client'" names-message="true">
                 <bytes name="PING" const="PING\r\n"/>
                 <struct name="SHARE">
                   <string name="verb" const="SHARE "/>
                   <number name="parts" range="1..9" until="\r\n"/>
                 </struct>
               </choice>
               <struct name="reply"><string name="text" until="\n"/></struct>
             </choice>
           </format>"#,
    );
    let ran = bench.run("");
    let [finding] = ran.finds();
    assert!(finding.to_string().contains("SIGFPE") && bench.failed("run")[0].edits[0].change.is_aside(), "{ran}");
    bench.replays("F1");
}

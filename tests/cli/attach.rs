//! Targets that midfuzz does not start and cannot see.

use crate::support::{Bench, Service, client, number_in, program};
use serde_json::{Value, json};

fn attaching(line: &str, algorithm: &str) -> Bench {
    Bench::aimed(Value::Null, client(&[line]), algorithm)
}

#[test]
fn a_dead_target_that_nothing_restarts_stops_the_run_which_can_be_resumed() {
    let (bench, faulty, mended) =
        (attaching("SHARE 4", "integer"), program("faults", ""), program("faults", "-DMENDED"));
    let mut service = Service::start(&bench, &faulty);
    let ran = bench.run("").exits(1).says(&["attaching to faults", "may be lost", "--restart", "--resume"]);
    assert_eq!(ran.count("fail"), 1, "{ran}");
    assert!(ran.count("not_run") > 0 && ran.count("cases") + ran.count("not_run") == ran.count("planned"), "{ran}");

    service.restart_as(&mended);
    let resumed = bench.midfuzz("run --resume --out run --json").exits(1);
    assert_eq!((resumed.count("not_run"), resumed.count("inconclusive")), (0, 0), "{resumed}");
    assert_eq!(bench.judged("run"), resumed.count("planned"));
    assert_eq!(bench.failed("run").iter().map(number_in).collect::<Vec<_>>(), [Some(0)]);
}

#[test]
fn the_restart_command_brings_the_target_back_so_that_a_finding_is_proved() {
    let (bench, faulty) = (attaching("SHARE 4", "integer"), program("faults", ""));
    let mut service = Service::start(&bench, &faulty);
    let ran =
        service.manage(bench.start(&format!("run campaign.yaml --json --out run --restart {:?}", Service::RESTART)));
    ran.proves("crash", "stopped listening");
    assert_eq!(ran.count("not_run"), 0, "{ran}");
    assert_eq!(bench.failed("run").iter().map(number_in).collect::<Vec<_>>(), [Some(0)]);
    service.manage(bench.start("replay run F1")).exits(1);
}

#[test]
fn the_health_command_shows_a_fault_that_replies_do_not() {
    let (bench, awkward) = (attaching("TUNE 4", "number"), program("awkward", ""));
    let mut service = Service::start(&bench, &awkward);
    bench.amend(json!({"device": {"restart": Service::RESTART}}));
    let ran = service.manage(bench.start("run campaign.yaml --json --out run --health 'test ! -e broken'"));
    ran.proves("crash", "health command");
    assert_eq!(bench.failed("run").iter().map(number_in).collect::<Vec<_>>(), [Some(255)]);
}

#[test]
fn the_reset_command_makes_a_conversation_repeatable() {
    let (bench, awkward) = (attaching("CLAIM 4", "integer"), program("awkward", ""));
    let _service = Service::start(&bench, &awkward);
    bench.run("--cases 20").exits(3).says(&["ERR taken", "--reset"]);
    let [] = bench.run("--cases 20 --reset 'rm -f claimed'").finds();
    assert!(bench.outcomes("run").iter().all(|outcome| outcome.answer == midfuzz_core::outcome::Answer::Usual));
}

#[test]
fn the_log_command_feeds_the_patterns_and_the_finding() {
    let (bench, faulty) = (attaching("SPEND 100", "integer"), program("faults", ""));
    let _service = Service::start(&bench, &faulty);
    bench
        .amend(json!({"fail_on": {"logs": ["^BUG:"]}}))
        .run("--cases 40 --log 'cat daemon.log'")
        .proves("protocol", "BUG:");
    assert_eq!(bench.failed("run").iter().map(number_in).collect::<Vec<_>>(), [Some(101)]);
    assert!(bench.findings("run")[0].symptom.output.contains("the balance is negative"));
}

#[test]
fn the_rate_is_never_exceeded_and_the_target_is_left_running() {
    let (bench, mended) = (attaching("SHARE 4", "integer"), program("faults", "-DMENDED"));
    let mut service = Service::start(&bench, &mended);
    let ran = bench.run("--cases 21 --rate 20");
    let [] = ran.finds();
    assert!(ran.json()["seconds"].as_f64() >= Some(1.0), "{ran}");
    assert_eq!(service.ended(), None);
}

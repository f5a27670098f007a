//! Starting, watching and stopping trees, among them real daemons.

mod common;
#[path = "common/daemon.rs"]
mod daemon;

use common::{deadline, words};
use daemon::{Bench, c};
use midfuzz_targets::{Activity, Exit, Launch, Listener, Options, StartError, Watch};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Instant;

fn main() -> std::process::ExitCode {
    common::run(common::tests![
        a_launchers_exit_is_nothing_and_the_trees_end_is_a_fault,
        stop_leaves_nothing_of_one_tree_and_all_of_another,
        a_helper_has_an_exit_and_output_but_no_symptom,
        a_flood_of_output_is_bounded,
        the_users_sanitizer_options_win,
        listeners_of_each_kind_are_awaited,
        a_failed_start_says_why,
        a_held_fault_is_handed_to_gdb,
        real_daemons_start_go_idle_and_finish_cleanly,
        a_crash_of_redis_is_seen_through_its_own_handler,
    ])
}

fn port(number: u16) -> SocketAddr {
    ([127, 0, 0, 1], number).into()
}

fn named(name: &str) -> Vec<Pid> {
    let all = fs::read_dir("/proc").unwrap().flatten();
    let found = all.filter(|entry| fs::read_to_string(entry.path().join("comm")).is_ok_and(|comm| comm.trim() == name));
    found.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw).collect()
}

fn a_launchers_exit_is_nothing_and_the_trees_end_is_a_fault() {
    let program = c("gcc -g -O0");
    let mut bench = Bench::new(Options::default());
    let daemon = bench.start(&program);
    assert_eq!(bench.ask(&daemon, "detach 0"), None);
    bench.until("idleness", |supervisor| supervisor.activity(daemon.tree) == Activity::Idle);
    assert_eq!(bench.supervisor.exit(daemon.tree), Some(Exit::Code(0)));
    assert_eq!(bench.supervisor.usage(daemon.tree).processes, 1);
    assert_eq!(bench.ask(&daemon, "quit 0").unwrap().cause, "exit status 0");

    let wrapper = bench.dir.join("wrapper");
    fs::write(&wrapper, format!("{program}\nexit $?\n")).unwrap();
    assert_eq!(bench.fault(&format!("sh {}", wrapper.display()), "quit 4").signature, "exit status 4 in quit+0");
}

fn stop_leaves_nothing_of_one_tree_and_all_of_another() {
    let program = c("gcc -g -O0");
    let mut bench = Bench::new(Options::default());
    for leaks in [false, true] {
        let daemons = [(); 2].map(|()| {
            let daemon = bench.launch(Launch { leaks, ..Launch::new(words(&program), &bench.dir, Watch::Daemon) });
            ["detach 0", "breed 3"].into_iter().for_each(|line| assert_eq!(bench.ask(&daemon, line), None));
            daemon
        });
        bench.supervisor.stop(daemons[0].tree);
        assert_eq!(bench.ask(&daemons[1], "fine 1"), None);
        bench.until("the launchers' ends", |supervisor| supervisor.usage(daemons[1].tree).processes == 4);
        assert_eq!(named("faulty").len(), 4);
        bench.supervisor.stop(daemons[1].tree);
        assert_eq!(named("faulty"), []);
        assert_eq!(bench.supervisor.activity(daemons[1].tree), Activity::Gone);
    }
}

fn shell(bench: &Bench, script: &str, watch: Watch) -> Launch {
    Launch::new(vec!["sh".into(), "-c".into(), script.into()], &bench.dir, watch)
}

fn a_helper_has_an_exit_and_output_but_no_symptom() {
    let mut bench = Bench::new(Options::default());
    let launch = shell(&bench, r"setsid sleep 1000 & printf 'said\033'; kill -SEGV $$", Watch::Helper);
    let tree = bench.supervisor.spawn(&launch).unwrap();
    bench.until("its end", |supervisor| supervisor.exit(tree) == Some(Exit::Signal(libc::SIGSEGV)));
    bench.until("its child's sleep", |supervisor| supervisor.activity(tree) == Activity::Sleeping);
    assert_eq!(bench.supervisor.symptom(tree), None);
    assert_eq!(bench.supervisor.take_output(tree), b"said\x1b");
    assert_eq!(bench.supervisor.take_output(tree), b"");
    assert_eq!(bench.supervisor.output(tree), "said\\u{1b}");
    bench.supervisor.stop(tree);
    assert_eq!(named("sleep"), []);
}

fn a_flood_of_output_is_bounded() {
    let program = c("gcc -g -O0");
    let mut bench = Bench::new(Options::default());
    let daemon = bench.start(&program);
    assert_eq!(bench.ask(&daemon, "flood 8"), None);
    assert!((1 << 20..=2 << 20).contains(&bench.supervisor.take_output(daemon.tree).len()));
}

fn the_users_sanitizer_options_win() {
    let mut bench = Bench::new(Options::default());
    let mut launch = shell(&bench, "echo $ASAN_OPTIONS $UBSAN_OPTIONS", Watch::Once);
    launch.env.push(("ASAN_OPTIONS".into(), "symbolize=1".into()));
    let tree = bench.supervisor.spawn(&launch).unwrap();
    bench.until("its end", |supervisor| supervisor.exit(tree).is_some());
    let options = bench.supervisor.output(tree);
    assert!(options.contains("symbolize=1") && !options.contains("symbolize=0") && options.contains("detect_leaks=0"));
}

fn listeners_of_each_kind_are_awaited() {
    let program = c("gcc -g -O0");
    let mut bench = Bench::new(Options::default());
    for leaks in [false, true] {
        let daemon = bench.launch(Launch { leaks, ..Launch::new(words(&program), &bench.dir, Watch::Daemon) });
        bench.send(&daemon, "detach 0 udp 53 local 1 tcp 80");
        let wanted = [Listener::Tcp(port(80)), Listener::Udp(port(53)), Listener::Unix(bench.dir.join("control"))];
        bench.supervisor.await_listener(daemon.tree, &wanted, deadline()).unwrap();
        TcpStream::connect(port(80)).unwrap();
        bench.supervisor.stop(daemon.tree);
        midfuzz_targets::sandbox::empty_dir(&bench.dir).unwrap();
    }
}

fn a_failed_start_says_why() {
    let program = c("gcc -g -O0");
    let mut bench = Bench::new(Options::default());
    let mut refusal =
        |command: &str| bench.supervisor.spawn(&Launch::new(words(command), "/", Watch::Daemon)).unwrap_err();
    assert!(matches!(refusal("no-such-daemon"), StartError::NotFound { .. }));
    assert!(refusal("/etc/passwd").to_string().contains("chmod +x"));

    let wanted = [Listener::Tcp(port(80))];
    let tree = bench.supervisor.spawn(&shell(&bench, "echo bad option >&2; exit 2", Watch::Daemon)).unwrap();
    let message = bench.supervisor.await_listener(tree, &wanted, deadline()).unwrap_err().to_string();
    assert!(message.contains("exit status 2") && message.contains("bad option"), "{message}");

    for (line, said) in [("fine 1", "did not listen"), ("tcp 81", "listens on tcp://127.0.0.1:81")] {
        let daemon = bench.start(&program);
        bench.ask(&daemon, line);
        let message = bench.supervisor.await_listener(daemon.tree, &wanted, Instant::now()).unwrap_err().to_string();
        assert!(message.contains(said), "{message}");
    }

    let _holder = TcpListener::bind(port(80)).unwrap();
    let daemon = bench.start(&program);
    bench.send(&daemon, "tcp 80");
    let message = bench.supervisor.await_listener(daemon.tree, &wanted, deadline()).unwrap_err().to_string();
    assert!(message.contains(&format!("(pid {})", std::process::id())), "{message}");
}

fn a_held_fault_is_handed_to_gdb() {
    let [plain, sanitized] = ["gcc -g -O0", "gcc -g -fsanitize=address"].map(c);
    let mut bench = Bench::new(Options { hold_on_fault: true, ..Options::default() });
    let trace = bench.dir.join("trace");
    let gdb = format!("gdb -q -nx -batch -ex 'thread apply all bt' -p {{pid}} >{} 2>&1", trace.display());
    for (program, line, function) in [(&plain, "in_thread 1", "null ("), (&sanitized, "use_freed 8", "use_freed (")] {
        let daemon = bench.start(program);
        bench.send(&daemon, line);
        bench.await_symptom(&daemon);
        let status = bench.supervisor.debug(daemon.tree, &["sh", "-c", &gdb]).unwrap();
        let trace = fs::read_to_string(&trace).unwrap();
        assert!(status.success() && trace.contains(function), "this test needs gdb: {trace}");
        bench.supervisor.stop(daemon.tree);
        assert_eq!(named("faulty"), []);
    }
}

const REDIS: &str = "redis-server --port 6000 --bind 127.0.0.1 --appendonly no";

fn real_daemons_start_go_idle_and_finish_cleanly() {
    let mut bench = Bench::new(Options::default());
    // The log and pid files are where a system's own would be.
    let nginx = "pid /run/nginx.pid; error_log /var/log/midfuzz-nginx.log; worker_processes 2; events {}
        http { access_log off; client_body_temp_path b; proxy_temp_path p; fastcgi_temp_path f; uwsgi_temp_path u;
        scgi_temp_path s; server { listen 127.0.0.1:6000; return 200; } }";
    fs::write(bench.dir.join("nginx.conf"), nginx).unwrap();
    let dnsmasq = "dnsmasq --conf-file=/dev/null --port=6000 --listen-address=127.0.0.1 --bind-interfaces --no-resolv";
    let nginx = format!("nginx -e stderr -p {} -c nginx.conf", bench.dir.display());
    let talks: [(&str, &[u8]); 4] = [
        ("mosquitto -p 6000", b"\x10\x0d\0\x04MQTT\x04\x02\0\x3c\0\x01a"),
        (dnsmasq, b"\0\x13\0\x01\x01\0\0\x01\0\0\0\0\0\0\x01a\0\0\x01\0\x01"),
        (REDIS, b"PING\r\n"),
        (&nginx, b"GET / HTTP/1.0\r\n\r\n"),
    ];
    for (command, request) in talks {
        for leaks in [false, true] {
            let launch = Launch { leaks, ..Launch::new(words(command), &bench.dir, Watch::Daemon) };
            let tree = bench.supervisor.spawn(&launch).unwrap_or_else(|error| panic!("{error}"));
            let listening = bench.supervisor.await_listener(tree, &[Listener::Tcp(port(6000))], deadline());
            listening.unwrap_or_else(|error| panic!("{error}"));
            for _ in 0..20 {
                let mut stream = TcpStream::connect(port(6000)).unwrap();
                stream.write_all(request).unwrap();
                stream.set_nonblocking(true).unwrap();
                bench.until(command, |supervisor| supervisor.activity(tree) == Activity::Idle);
                assert!(
                    stream.read(&mut [0; 512]).is_ok_and(|length| length > 0),
                    "{command} was idle before it replied"
                );
                assert_eq!(bench.supervisor.symptom(tree), None);
            }
            assert_eq!(bench.supervisor.finish(tree, deadline()), None, "{command}");
        }
    }
}

fn a_crash_of_redis_is_seen_through_its_own_handler() {
    let mut bench = Bench::new(Options::default());
    let daemon = bench.start(REDIS);
    bench.supervisor.await_listener(daemon.tree, &[Listener::Tcp(port(6000))], deadline()).unwrap();
    bench.until("idleness", |supervisor| supervisor.activity(daemon.tree) == Activity::Idle);
    let [redis] = named("redis-server")[..] else { panic!("the sandbox should hold one redis") };
    kill(redis, Signal::SIGSEGV).unwrap();
    let symptom = bench.await_symptom(&daemon);
    assert_eq!(symptom.cause, "SIGSEGV");
    let functions: Vec<_> = symptom.stack.iter().filter_map(|frame| frame.function.as_deref()).collect();
    assert!(functions.contains(&"aeMain") && !functions.contains(&"sigsegvHandler"), "{functions:?}");
}

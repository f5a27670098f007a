//! A daemon that the test runs on the host's loopback, for midfuzz to attach to.

use super::{Bench, Ran, Running, wait_until};
use serde_json::json;
use std::fs::File;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering};

pub(crate) struct Service<'a> {
    bench: &'a Bench,
    program: &'a Path,
    pub(crate) port: u16,
    child: Child,
}

impl<'a> Service<'a> {
    /// A restart command that works during [`Service::manage`].
    pub(crate) const RESTART: &'static str =
        "sh -c 'rm -f broken; touch restart; while [ -e restart ]; do sleep 0.01; done'";

    /// Starts the daemon, with its output in `daemon.log`, and points the bench's campaign at it.
    pub(crate) fn start(bench: &'a Bench, program: &'a Path) -> Service<'a> {
        let port = free_port();
        bench.amend(json!({"target": null, "connect": format!("tcp://127.0.0.1:{port}")}));
        Service { bench, program, port, child: listening(bench, program, port) }
    }

    pub(crate) fn restart_as(&mut self, program: &'a Path) {
        self.stop();
        (self.program, self.child) = (program, listening(self.bench, program, self.port));
    }

    /// Acts as the daemon's service manager until the command ends.
    pub(crate) fn manage(&mut self, mut command: Running) -> Ran {
        wait_until("midfuzz has ended", || {
            if self.bench.path("restart").exists() {
                self.restart_as(self.program);
                std::fs::remove_file(self.bench.path("restart")).unwrap();
            }
            command.has_ended()
        });
        command.wait()
    }

    pub(crate) fn ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    fn stop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Drop for Service<'_> {
    fn drop(&mut self) {
        self.stop();
    }
}

fn listening(bench: &Bench, program: &Path, port: u16) -> Child {
    let log = File::create(bench.path("daemon.log")).unwrap();
    let child = bench.command(program, &port.to_string()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    wait_until("the daemon has spoken", || bench.read("daemon.log").contains('\n'));
    assert_eq!(bench.read("daemon.log"), "listening\n");
    child
}

/// Above the ports that the kernel and midfuzz hand out, so that nothing takes it while the daemon is down.
pub(crate) fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || 61_000 + ((std::process::id() * 20 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 4_000) as u16;
    let is_free = |port: &u16| TcpListener::bind(("127.0.0.1", *port)).is_ok();
    std::iter::repeat_with(next).take(4_000).find(is_free).expect("a free port")
}

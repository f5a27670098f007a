//! Starting, isolating and watching processes, and telling their faults apart.
//!
//! [`sandbox::enter`] puts the calling process where a target can harm nothing. A [`Supervisor`] then starts process
//! trees and says what became of them, as the core's symptoms. The crate knows nothing of formats, cases or campaigns.
//! Both parts need a process with one thread.

// Namespaces, clone and ptrace have no safe interface. Each block says why it is sound.
#![allow(unsafe_code)]

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("midfuzz runs on Linux, on x86-64 and AArch64");

pub mod calls;
pub mod coverage;
mod fault;
mod launch;
mod listener;
mod output;
mod procfs;
pub mod sandbox;
mod spawn;
mod sprint;
mod stack;
mod supervisor;
mod trace;
mod vitals;

pub use launch::{Exit, Launch, Watch, find_program, is_leak_checked};
pub use listener::{Listener, listener_owner};
pub use sprint::{Lap, Sprinter};
pub use supervisor::{Activity, Habits, Limits, Options, StartError, Supervisor, Tree, Usage};
pub use vitals::Vitals;

fn switched_on(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0")
}

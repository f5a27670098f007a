//! midfuzz as a library: a builder that registers plugins written in Rust, and then is the whole command line.

use crate::failure::Failure;
use crate::plugin::{Identity, Registry, check_name};
use clap::Parser;
use midfuzz_capturers::Transport;
use midfuzz_core::algorithm::Algorithm;
use midfuzz_core::oracle::Oracle;
use midfuzz_core::repair::Repair;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

/// A `midfuzz` command with plugins of your own built in.
///
/// Each worker is your program run again, so `main` must register the same plugins every time, and must neither print
/// to standard output nor start a thread. A plugin that panics makes its case inconclusive.
///
/// ```no_run
/// use midfuzz::{Builder, Kind, Observation, Oracle, Symptom};
///
/// struct NoSecret;
///
/// impl Oracle for NoSecret {
///     fn judge(&mut self, seen: &Observation) -> Result<Option<Symptom>, String> {
///         let leaks = seen.messages().iter().any(|said| &*said.message.name == "SECRET");
///         Ok(leaks.then(|| Symptom::new(Kind::Protocol, "gives its secret away", "It sent SECRET.")))
///     }
/// }
///
/// fn main() -> std::process::ExitCode {
///     Builder::new().oracle("no-secret", 1, || NoSecret).main()
/// }
/// ```
#[derive(Default)]
#[must_use]
pub struct Builder(Registry);

/// What a capturer is asked to reach, or to stand at for a client.
#[non_exhaustive]
pub enum Endpoint {
    /// For `NAME+tcp://…` and the like: the built-in transport that carries its bytes.
    Over(Box<dyn Transport>),
    /// For `NAME://TEXT`: that text with its placeholders filled in, or else the path of a client's `{socket}`.
    At(String),
}

impl Builder {
    pub fn new() -> Builder {
        Builder::default()
    }

    /// It joins the built-in algorithms, under its own name.
    pub fn algorithm(mut self, algorithm: impl Algorithm + 'static) -> Builder {
        self.0.algorithms.push(Arc::new(algorithm));
        self
    }

    /// `make` is called in each worker, and again after a panic. Raise `version` when its verdicts change, so that
    /// unlike runs are not resumed or merged.
    pub fn oracle<O: Oracle + 'static>(
        mut self,
        name: &str,
        version: u32,
        make: impl Fn() -> O + Send + Sync + 'static,
    ) -> Builder {
        self.0.oracles.push((Identity::in_rust(name, version), Arc::new(move || Box::new(make()))));
        self
    }

    pub fn repair(mut self, name: &str, version: u32, repair: impl Repair + 'static) -> Builder {
        self.0.repairs.push((Identity::in_rust(name, version), Arc::new(repair)));
        self
    }

    /// A campaign uses it with `connect: NAME+tcp://HOST:PORT` or `connect: NAME://TEXT`.
    pub fn capturer(
        mut self,
        name: &str,
        open: impl Fn(Endpoint) -> io::Result<Box<dyn Transport>> + Send + Sync + 'static,
    ) -> Builder {
        self.0.capturers.push((name.into(), Box::new(open)));
        self
    }

    /// Reads the command line, and does what it says.
    pub fn main(self) -> ExitCode {
        self.install().and_then(|()| crate::cli::Cli::parse().run()).unwrap_or_else(|failure| {
            _ = writeln!(io::stderr(), "{}", failure.render());
            failure.exit_code()
        })
    }

    fn install(self) -> Result<(), Failure> {
        let names: Vec<String> = self.0.identities().into_iter().map(|identity| identity.name).collect();
        for (at, name) in names.iter().enumerate() {
            check_name(name, &names[..at]).map_err(Failure::Usage)?;
        }
        for (at, (name, _)) in self.0.capturers.iter().enumerate() {
            let earlier = self.0.capturers[..at].iter().map(|(name, _)| name.clone());
            check_name(name, &earlier.chain(crate::campaign::Scheme::names().map(String::from)).collect::<Vec<_>>())
                .map_err(Failure::Usage)?;
        }
        self.0.install();
        Ok(())
    }
}

//! Running cases in a worker so that each failure is laid at the right case, and then proving and shrinking it.
//!
//! `fuzzer` runs cases and keeps their history; `blame` finds the cases behind a failure; `skip` leaves out cases that
//! would only show a known fault again; `leaks` is a pass of its own; `prove` makes a finding small and counts how
//! often it shows. All of them rest on a `trial`: a list of cases on a fresh target.

mod blame;
mod fuzzer;
mod guided;
mod jury;
mod leaks;
mod prove;
mod skip;
mod trial;

pub(crate) use fuzzer::{Fuzzer, Ticket};
pub(crate) use jury::{Conviction, Jury};
pub(crate) use prove::{prove, shrunk_id};
pub(crate) use trial::try_again;

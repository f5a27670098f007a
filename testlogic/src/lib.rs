//! Test logic: which cases to run, and what to do with one that fails. It holds the algorithms, the plan that takes
//! turns over them, the guide, shrinking, thresholds, probing, packing, the oracle for patterns, anomaly detection, and
//! the ranking of causes. It sees only trees, knows no format or transport, and does no I/O: where cases must be run,
//! the caller passes a closure that runs them.

mod algorithms;
pub mod anomaly;
pub mod cause;
pub mod compare;
mod guide;
mod measure;
mod pack;
mod patterns;
mod plan;
mod prober;
mod reduce;
mod seed;
mod sequence;
mod shrink;
mod threshold;

pub use algorithms::{algorithms, cwe};
pub use guide::{Gain, Guide, Reach};
pub use pack::pack;
pub use patterns::Patterns;
pub use plan::{Aim, Options, Plan};
pub use prober::Prober;
pub use reduce::reduce;
pub use sequence::{Alphabet, Sequences};
pub use shrink::shrink;
pub use threshold::threshold;

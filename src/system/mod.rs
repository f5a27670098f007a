//! Testing an application behind an MQTT broker. A `dataset` or the simulated `devices` become a `conversation`, a
//! disturbance is a list of edits to it, and its `timeline` is what the rig plays on a `station`. The `recorder` and
//! the `simulator` use a station too, on a broker that already runs.

mod conversation;
mod dataset;
mod devices;
mod disturb;
mod expect;
mod packet;
mod payload;
mod recorder;
mod simulator;
mod station;
mod timeline;
pub(crate) mod topic;

pub(crate) use conversation::{FORMAT, gap, recordings, tested_steps, told};
pub(crate) use dataset::{Dataset, Event, Header, Origin, What, Writer};
pub(crate) use devices::Fleet;
pub(crate) use disturb::{Disturbed, disturb};
pub(crate) use expect::{disturbance_in, shorten};
pub(crate) use recorder::record;
pub(crate) use simulator::simulate;
pub(crate) use station::{Login, News, Station};
pub(crate) use timeline::{Act, Timeline};

/// The channel on which the actuators listen.
pub(crate) const ACTUATORS: usize = 0;

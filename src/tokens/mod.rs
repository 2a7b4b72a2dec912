//! The token schedulers.
//!
//! [`PoolScheduler`] decides whose turn it is and on which replica. Each replica's
//! [`TokenScheduler`] owns its KV slots and has the last word. A modelled engine runs that
//! scheduler batch by batch; in front of a real engine, [`Gate`] runs it from what the answers show.

mod choice;
mod demand;
mod fairness;
mod gate;
mod overlap;
mod pool;
mod replica;
mod room;
mod route;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use demand::{Demand, KvShape, Reuse, Usage};
pub use gate::{Gate, GateLimits};
pub use pool::{Ask, Grant, PoolLimits, PoolScheduler, QueueFull, ReplicaId};
pub use replica::{Limits, Phase, Rejection, Snapshot, Step, TokenScheduler, Work};
pub use room::{Footprint, Overlap, Room};
use serde::{Deserialize, Serialize};

pub type TenantName = Arc<str>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RequestId {
    /// The sidecar that holds the client's connection.
    pub host: HostId,
    pub serial: u64,
}

/// One run of one sidecar.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HostId(pub u64);

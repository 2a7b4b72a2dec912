//! Replays a trace of jobs, tick by tick, and adds up what a scheduler's decisions cost.

mod action;
mod greedy;
mod input;
mod kerf;
mod machine;
mod replay;

pub use action::{Action, Script};
pub use input::{Cluster, Trace};
pub use replay::{InvalidAction, OnInvalid, Outcome, Report};

use crate::queue::HoldBack;
use greedy::{Greedy, Rule};
use kerf::Kerf;

/// The unit of time in a trace. The queue takes it for a minute.
pub type Tick = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, derive_more::Display)]
#[display(rename_all = "kebab-case")]
pub enum Policy {
    /// Kerf's queue, holding work back for the arrivals it expects
    Kerf,
    /// Kerf's queue as it runs on a cluster, where nothing is held back
    KerfCluster,
    /// Greedy, on the first card that has room
    FirstFit,
    /// Greedy, on the fullest card that has room
    BestFit,
    /// Greedy, where fragmentation grows least
    Fgd,
}

impl Policy {
    pub fn is_baseline(self) -> bool {
        !matches!(self, Self::Kerf | Self::KerfCluster)
    }
}

/// Runs a policy. Its actions are checked like anyone else's, so an error is a bug in the policy.
pub fn simulate(cluster: &Cluster, trace: &Trace, policy: Policy) -> Result<Outcome, InvalidAction> {
    let mut scheduler: Box<dyn replay::Scheduler> = match policy {
        Policy::Kerf => Box::new(Kerf::new(cluster, HoldBack::ForExpectedArrivals)),
        Policy::KerfCluster => Box::new(Kerf::new(cluster, HoldBack::Never)),
        Policy::FirstFit => Box::new(Greedy::new(cluster, Rule::FirstFit)),
        Policy::BestFit => Box::new(Greedy::new(cluster, Rule::BestFit)),
        Policy::Fgd => Box::new(Greedy::new(cluster, Rule::Fgd)),
    };
    replay::run(cluster, trace, scheduler.as_mut(), OnInvalid::Stop)
}

/// Scores actions that were decided elsewhere.
pub fn score(
    cluster: &Cluster,
    trace: &Trace,
    mut script: Script,
    on_invalid: OnInvalid,
) -> Result<Outcome, InvalidAction> {
    replay::run(cluster, trace, &mut script, on_invalid)
}

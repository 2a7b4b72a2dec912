//! What a scheduler does, and a file of such actions.

use std::{collections::VecDeque, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    Tick, input,
    replay::{Observation, Scheduler},
};
use crate::simulate::ReadError;

/// It goes by names, as in a file, and is checked when it is applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Action {
    #[serde(deserialize_with = "input::ticks")]
    pub(super) time: Tick,
    pub(super) job_id: String,
    pub(super) action: Verb,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) machine_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) gpu_slot_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", expecting = "expected start, defer or reject")]
pub enum Verb {
    Start,
    Defer,
    Reject,
    #[serde(untagged)]
    Unknown(String),
}

impl Observation<'_> {
    pub fn reject(&self, job: usize) -> Action {
        let job_id = self.jobs[job].job_id.clone();
        Action { time: self.now, job_id, action: Verb::Reject, machine_id: None, gpu_slot_id: None }
    }

    pub fn start(&self, job: usize, machine: usize, slot: usize) -> Action {
        let machine = &self.cluster.machines[machine];
        let (machine_id, gpu_slot_id) = (Some(machine.machine_id.clone()), Some(machine.gpu_slots[slot].clone()));
        Action { action: Verb::Start, machine_id, gpu_slot_id, ..self.reject(job) }
    }
}

/// A scheduler that does what a file says.
#[derive(Debug, Deserialize)]
pub struct Script(VecDeque<Action>);

impl Script {
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        input::read(path, |Self(actions)| {
            actions.make_contiguous().sort_by_key(|action| action.time);
            Ok(())
        })
    }
}

impl Scheduler for Script {
    fn step(&mut self, seen: &Observation) -> Vec<Action> {
        std::iter::from_fn(|| self.0.pop_front_if(|action| action.time <= seen.now)).collect()
    }

    fn next_tick(&self) -> Option<Tick> {
        self.0.front().map(|action| action.time)
    }
}

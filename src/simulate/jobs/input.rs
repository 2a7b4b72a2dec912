//! The cluster and trace files.

use std::path::Path;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Deserializer, de::DeserializeOwned};

use super::Tick;
use crate::{
    placement::{Bytes, Node},
    simulate::{ReadError, file::text_of},
};

/// The largest time, capacity, need or weight. With it every sum fits the ledger's integers.
const LIMIT: f64 = 1e8;
/// Some two million jobs.
const LARGEST_FILE: Bytes = Bytes::mib(512);

#[derive(Debug, Deserialize)]
pub struct Cluster {
    #[serde(deserialize_with = "positive")]
    pub(super) gpu_slot_capacity: f64,
    pub(super) machines: Vec<MachineSpec>,
    pub(super) workload_types: Vec<WorkloadType>,
    pub(super) objective_weights: ObjectiveWeights,
}

#[derive(Debug, Deserialize)]
pub struct MachineSpec {
    pub machine_id: String,
    pub gpu_type: String,
    #[serde(deserialize_with = "amount")]
    pub cpu_capacity: f64,
    #[serde(deserialize_with = "amount")]
    pub memory_capacity: f64,
    pub gpu_slots: Vec<String>,
}

/// A kind of job that is expected, against which fragmentation is measured.
#[derive(Debug, Deserialize)]
pub struct WorkloadType {
    pub gpu_type: String,
    #[serde(deserialize_with = "amount")]
    pub gpu_units: f64,
    #[serde(deserialize_with = "amount")]
    pub cpu_units: f64,
    #[serde(deserialize_with = "amount")]
    pub memory_units: f64,
    #[serde(deserialize_with = "amount")]
    pub probability: f64,
}

#[derive(Debug, Deserialize)]
pub struct ObjectiveWeights {
    #[serde(rename = "reject_penalty_per_gpu_unit", deserialize_with = "amount")]
    pub reject: f64,
    #[serde(rename = "waiting_penalty_per_time_unit", deserialize_with = "amount")]
    pub waiting: f64,
    #[serde(rename = "deadline_penalty_per_time_unit", deserialize_with = "amount")]
    pub deadline: f64,
    #[serde(rename = "fragmentation_weight", deserialize_with = "amount")]
    pub fragmentation: f64,
    #[serde(rename = "active_machine_weight", deserialize_with = "amount")]
    pub active: f64,
}

#[derive(Debug, Deserialize)]
pub struct Trace {
    pub(super) metadata: Metadata,
    #[serde(deserialize_with = "ticks")]
    pub(super) horizon: Tick,
    /// In order of arrival, then of name.
    pub(super) jobs: Vec<TraceJob>,
}

#[derive(Debug, Deserialize)]
pub struct Metadata {
    pub trace_name: String,
}

#[derive(Debug, Deserialize)]
pub struct TraceJob {
    pub job_id: String,
    #[serde(deserialize_with = "ticks")]
    pub arrival_time: Tick,
    #[serde(deserialize_with = "ticks")]
    pub duration: Tick,
    #[serde(deserialize_with = "ticks")]
    pub deadline: Tick,
    /// What its penalties are multiplied by. It gives no right to preempt.
    #[serde(deserialize_with = "amount")]
    pub priority: f64,
    pub gpu_type: String,
    #[serde(deserialize_with = "amount")]
    pub gpu_units: f64,
    #[serde(deserialize_with = "amount")]
    pub cpu_units: f64,
    #[serde(deserialize_with = "amount")]
    pub memory_units: f64,
}

impl TraceJob {
    pub fn lateness(&self, start: Tick) -> Tick {
        (start + self.duration).saturating_sub(self.deadline)
    }
}

fn number<'de, D: Deserializer<'de>>(from: D, is_valid: fn(f64) -> bool, expected: &str) -> Result<f64, D::Error> {
    match f64::deserialize(from)? {
        value if is_valid(value) && value <= LIMIT => Ok(value),
        value => Err(serde::de::Error::custom(format!("{value} is not {expected} to {LIMIT}"))),
    }
}

fn amount<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    number(from, |value| value >= 0.0, "a number from 0")
}

fn positive<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    number(from, |value| value >= 0.001, "a number from 0.001")
}

pub fn ticks<'de, D: Deserializer<'de>>(from: D) -> Result<Tick, D::Error> {
    number(from, |value| value >= 0.0 && value.fract() == 0.0, "a whole number from 0").map(|value| value as Tick)
}

/// Reads a JSON file and has it checked.
pub fn read<T: DeserializeOwned>(path: &Path, check: impl Fn(&mut T) -> Result<(), String>) -> Result<T, ReadError> {
    let (text, invalid) = (text_of(path, LARGEST_FILE)?, |problem| ReadError::File(path.into(), problem));
    let mut json = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    let mut value = serde_path_to_error::deserialize(&mut json).map_err(|error| match error.inner().is_data() {
        true => invalid(error.to_string().replace("expected f64", "expected a number")),
        false => invalid(format!("not valid JSON: {error}")),
    })?;
    json.end().map_err(|error| invalid(format!("not valid JSON: {error}")))?;
    check(&mut value).map_err(invalid)?;
    Ok(value)
}

/// The position and text of the first name that has come before.
fn first_repeat<'a>(names: impl Iterator<Item = &'a String>) -> Option<(usize, &'a String)> {
    let mut seen = FxHashSet::default();
    names.enumerate().find(|(_, name)| !seen.insert(*name))
}

impl Cluster {
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        read(path, |cluster: &mut Self| {
            if let Some((index, name)) = first_repeat(cluster.machines.iter().map(|machine| &machine.machine_id)) {
                return Err(format!("machines[{index}].machine_id: {name:?} is used twice"));
            }
            for (index, MachineSpec { gpu_slots, .. }) in cluster.machines.iter().enumerate() {
                if gpu_slots.len() > Node::MAX_CARDS {
                    return Err(format!(
                        "machines[{index}].gpu_slots: a machine has at most {} slots",
                        Node::MAX_CARDS
                    ));
                }
                if let Some((_, name)) = first_repeat(gpu_slots.iter()) {
                    return Err(format!("machines[{index}].gpu_slots: {name:?} is used twice"));
                }
            }
            Ok(())
        })
    }
}

impl Trace {
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        read(path, |trace: &mut Self| {
            if trace.jobs.is_empty() {
                return Err("jobs: a trace needs at least one job".into());
            }
            if let Some((index, name)) = first_repeat(trace.jobs.iter().map(|job| &job.job_id)) {
                return Err(format!("jobs[{index}].job_id: {name:?} is used twice"));
            }
            trace.jobs.sort_by(|a, b| (a.arrival_time, &a.job_id).cmp(&(b.arrival_time, &b.job_id)));
            Ok(())
        })
    }
}

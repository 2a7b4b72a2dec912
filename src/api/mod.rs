//! The custom resources, their validation and their conditions.

pub mod conditions;
mod gpu;
mod job;
mod kv_cache;
pub mod names;
mod node;
pub mod objects;
mod pool;
pub mod quantity;
pub mod reference;
mod remedies;
mod scaling;
pub mod serving;
mod template;
pub mod yaml;

pub use gpu::{GpuSpec, ShareWith};
pub use job::{GpuJob, GpuJobSpec, GpuJobStatus, IfLate, JobPhase, PodPhase, PodSummary};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use kv_cache::KvCacheSpec;
pub use node::{Gpu, GpuNode, GpuNodeSpec, GpuNodeStatus, GpuStatus, Overuse, SliceHolder};
pub use pool::{Engine, InferencePool, InferencePoolSpec, InferencePoolStatus, Removal, ReplicaState, ReplicaSummary};
pub use quantity::Memory;
pub use scaling::{Autoscaling, Rollout, ScaleDown, ScaleDownPolicy};

pub fn crds() -> [CustomResourceDefinition; 3] {
    [GpuJob::crd(), GpuNode::crd(), InferencePool::crd()]
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn one<T: From<u8>>() -> T {
    1.into()
}

fn yes() -> bool {
    true
}

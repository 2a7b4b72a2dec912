//! A Node, and the GpuNode that goes with it.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Node, Taint},
    apimachinery::pkg::api::resource::Quantity,
};
use kube::{Resource, core::DeserializeGuard};

use super::{Identity, items, lookup};
use crate::{
    api::{Gpu, GpuNode, GpuNodeSpec, GpuNodeStatus, Overuse, names, objects, quantity},
    placement::{Bytes, Cpu, Host, Node as Machine, Share},
};

/// A node's amounts of Kerf's two resources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub share: Share,
    pub memory: Bytes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeView {
    pub id: Identity,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub unschedulable: bool,
    pub ready: bool,
    pub allocatable: Host,
    pub advertised: Totals,
    pub has_device_plugin: bool,
    pub boot_id: Option<String>,
    cordoned: Vec<String>,
}

impl NodeView {
    pub fn of(node: Node) -> Self {
        let spec = node.spec.unwrap_or_default();
        let status = node.status.unwrap_or_default();
        let allocatable = status.allocatable.unwrap_or_default();
        let amount = |resource, read: fn(&Quantity) -> Result<u64, quantity::Error>| {
            allocatable.get(resource).and_then(|amount| read(amount).ok()).unwrap_or_default()
        };
        Self {
            id: Identity::of(&node.metadata),
            taints: spec.taints.unwrap_or_default(),
            unschedulable: spec.unschedulable.unwrap_or_default(),
            ready: status.conditions.iter().flatten().all(|it| it.type_ != "Ready" || it.status == "True"),
            allocatable: Host {
                cpu: Cpu(amount("cpu", quantity::millis)),
                memory: Bytes(amount("memory", quantity::units)),
                pods: amount("pods", quantity::units).try_into().unwrap_or(u32::MAX),
            },
            advertised: Totals {
                share: Share(amount(names::GPU_MILLI, quantity::units)),
                memory: Bytes(amount(names::GPU_MEMORY, quantity::units)),
            },
            has_device_plugin: amount(names::NVIDIA_GPU, quantity::units) > 0,
            boot_id: status.node_info.map(|info| info.boot_id).filter(|id| !id.is_empty()),
            cordoned: items(lookup(&node.metadata.annotations, names::CORDON)).map(String::from).collect(),
            labels: node.metadata.labels.unwrap_or_default(),
        }
    }

    pub fn is_enabled(&self) -> bool {
        objects::is_enabled(&self.labels)
    }

    pub fn cordons(&self, uuid: &str) -> bool {
        self.cordoned.iter().any(|item| item.eq_ignore_ascii_case(uuid) || item.eq_ignore_ascii_case("all"))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct GpuNodeView {
    pub id: Identity,
    pub generation: Option<i64>,
    pub gpus: Vec<Gpu>,
    pub boot_id: Option<String>,
    pub overuse: Vec<Overuse>,
    pub status: GpuNodeStatus,
    /// Why the object could not be read. It then has no cards.
    pub malformed: Option<String>,
}

impl GpuNodeView {
    pub fn of(node: DeserializeGuard<GpuNode>) -> Self {
        let (id, generation) = (Identity::of(node.meta()), node.meta().generation);
        let (GpuNodeSpec { gpus, boot_id, overuse }, status, malformed) = match node.0 {
            Ok(node) if node.spec.gpus.len() > Machine::MAX_CARDS => {
                (GpuNodeSpec::default(), node.status, Some(format!("it lists more than {} cards", Machine::MAX_CARDS)))
            }
            Ok(node) => (node.spec, node.status, None),
            Err(invalid) => (GpuNodeSpec::default(), None, Some(invalid.error)),
        };
        Self { id, generation, gpus, boot_id, overuse, status: status.unwrap_or_default(), malformed }
    }

    /// Why work cannot stay on this card. A card that the agent cannot see may well be sound.
    pub fn fault_of(&self, uuid: &str) -> Option<&str> {
        match self.gpus.iter().find(|gpu| gpu.uuid == uuid) {
            Some(gpu) if gpu.healthy || gpu.unverified => None,
            Some(gpu) => Some(gpu.fault.as_deref().unwrap_or("it is marked unhealthy")),
            None => self.malformed.is_none().then_some("the node no longer has it"),
        }
    }
}

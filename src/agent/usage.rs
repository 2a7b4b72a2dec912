//! Who uses how much of each card, and who has stayed over their slice.
//!
//! The slices come from the GpuNode's status and the verdicts go into its spec, for the operator to
//! act on. So the agent needs no right to read or evict pods.

use std::{
    collections::BTreeMap,
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{family::Family, gauge::Gauge},
    registry::{Registry, Unit},
};

use crate::{
    api::{GpuStatus, Overuse, quantity},
    placement::Bytes,
};

const UID_LENGTH: usize = 36;

/// What one process has of one card.
pub struct Process {
    pub gpu: String,
    pub pid: u32,
    pub used: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct PodLabels {
    namespace: String,
    pod: String,
    gpu: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct CardLabels {
    gpu: String,
}

struct Excess {
    since: Instant,
    /// Its figures stay as they were, so that the GpuNode is written once.
    verdict: Option<Overuse>,
}

pub struct Meter {
    proc: PathBuf,
    grace: Duration,
    /// By pod UID and card.
    excesses: BTreeMap<(String, String), Excess>,
    used: Family<PodLabels, Gauge>,
    granted: Family<PodLabels, Gauge>,
    unbooked: Family<CardLabels, Gauge>,
}

impl Meter {
    /// `proc` is the node's `/proc`, and `grace` is how long a pod may be over its slice.
    pub fn new(proc: PathBuf, grace: Duration, registry: &mut Registry) -> Self {
        let (used, granted, unbooked) = Default::default();
        let meter = Self { proc, grace, excesses: BTreeMap::new(), used, granted, unbooked };
        registry.register_with_unit(
            "pod_gpu_memory_used",
            "What a pod's processes hold of a card",
            Unit::Bytes,
            meter.used.clone(),
        );
        registry.register_with_unit(
            "pod_gpu_memory_limit",
            "A pod's slice of a card",
            Unit::Bytes,
            meter.granted.clone(),
        );
        let help = "What processes outside the pods with slices hold of a card";
        registry.register_with_unit("gpu_memory_unbooked", help, Unit::Bytes, meter.unbooked.clone());
        meter
    }

    pub fn verdicts(&self) -> Vec<Overuse> {
        self.excesses.values().filter_map(|excess| excess.verdict.clone()).collect()
    }

    pub fn update(&mut self, processes: &[Process], cards: &[GpuStatus], now: Instant) {
        let mut used = BTreeMap::<_, Bytes>::new();
        let holders = || cards.iter().flat_map(|card| &card.holders);
        self.unbooked.clear();
        for Process { gpu, pid, used: bytes } in processes {
            let cgroup = fs::read_to_string(self.proc.join(format!("{pid}/cgroup"))).unwrap_or_default();
            match pod_uid(&cgroup).and_then(|uid| holders().find(|holder| holder.uid == uid)) {
                Some(holder) => *used.entry((&holder.uid, &holder.pod, gpu)).or_default() += *bytes,
                None => _ = self.unbooked.get_or_create(&CardLabels { gpu: gpu.clone() }).inc_by(bytes.0 as i64),
            }
        }

        self.used.clear();
        self.granted.clear();
        let mut slices = BTreeMap::new();
        for (card, holder) in cards.iter().flat_map(|card| card.holders.iter().map(move |holder| (card, holder))) {
            let slice = Bytes(quantity::units(&holder.memory).unwrap_or(u64::MAX));
            self.granted.get_or_create(&labels(&holder.pod, &card.uuid)).set(slice.0 as i64);
            slices.insert((&holder.uid, &card.uuid), slice);
        }

        let mut earlier = std::mem::take(&mut self.excesses);
        for ((uid, pod, gpu), used) in used {
            self.used.get_or_create(&labels(pod, gpu)).set(used.0 as i64);
            // The status has slices in whole mebibytes.
            let slice = slices.get(&(uid, gpu)).copied().unwrap_or_default();
            if used < slice + Bytes::mib(1) {
                continue;
            }
            let key = (uid.clone(), gpu.clone());
            let mut excess = earlier.remove(&key).unwrap_or(Excess { since: now, verdict: None });
            if excess.verdict.is_none() && now - excess.since >= self.grace {
                tracing::warn!(pod, gpu, %used, %slice, "a pod has stayed over its slice");
                let [used, slice] = [used, slice].map(|bytes| Quantity(bytes.to_string()));
                excess.verdict = Some(Overuse { pod_uid: uid.clone(), gpu: gpu.clone(), used, slice });
            }
            self.excesses.insert(key, excess);
        }
    }
}

fn labels(pod: &str, gpu: &str) -> PodLabels {
    let (namespace, pod) = pod.split_once('/').unwrap_or_default();
    PodLabels { namespace: namespace.into(), pod: pod.into(), gpu: gpu.into() }
}

/// The kubelet names a pod's cgroup after its UID, with underscores under systemd. The outermost
/// name counts, because a container may be able to name cgroups below its own.
fn pod_uid(cgroup: &str) -> Option<String> {
    let candidates = cgroup.match_indices("pod").filter_map(|(at, pod)| cgroup[at + pod.len()..].get(..UID_LENGTH));
    candidates.map(|uid| uid.replace('_', "-")).find(|uid| uid.chars().all(|c| c.is_ascii_hexdigit() || c == '-'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const UID: &str = "2c48913c-b29f-11e7-9350-020968147796";

    #[test]
    fn a_pod_is_found_under_either_cgroup_driver_and_from_another_cgroup_namespace() {
        let systemd = UID.replace('-', "_");
        for cgroup in [
            format!("12:rdma:/\n11:memory:/kubepods/burstable/pod{UID}/9bca8d63"),
            format!("0::/kubepods.slice/kubepods-pod{systemd}.slice/cri-containerd-9bca8d63.scope"),
            format!("0::/../../kubepods-besteffort-pod{systemd}.slice/crio-9bca8d63.scope"),
            format!("0::/kubepods/pod{UID}/9bca8d63/pod00000000-b29f-11e7-9350-020968147796"),
        ] {
            assert_eq!(pod_uid(&cgroup).as_deref(), Some(UID), "{cgroup}");
        }
        assert_eq!(pod_uid("0::/system.slice/podman-auto-update-with-a-rather-long-name.service"), None);
    }

    #[test]
    fn only_an_unbroken_time_over_the_slice_counts() {
        let proc = tempfile::tempdir().unwrap();
        fs::create_dir(proc.path().join("7")).unwrap();
        fs::write(proc.path().join("7/cgroup"), format!("0::/kubepods/pod{UID}/main")).unwrap();
        let holder = json!({"pod": "ml/train", "uid": UID, "share": 0.1, "memory": "1Gi"});
        let cards = json!([{"uuid": "GPU-0", "freeShare": 0.9, "freeMemory": "9Gi", "holders": [holder]}]);
        let cards: Vec<GpuStatus> = serde_json::from_value(cards).unwrap();
        let (mut meter, start) =
            (Meter::new(proc.path().into(), Duration::from_secs(30), &mut Registry::default()), Instant::now());
        let mut verdicts = |seconds, mib| {
            let process = Process { gpu: "GPU-0".into(), pid: 7, used: Bytes::mib(mib) };
            meter.update(&[process], &cards, start + Duration::from_secs(seconds));
            meter.verdicts().into_iter().map(|overuse| overuse.used.0).collect::<Vec<_>>()
        };
        for (seconds, mib) in [(0, 1025), (20, 1024), (25, 1025), (50, 1500)] {
            assert!(verdicts(seconds, mib).is_empty());
        }
        assert_eq!([verdicts(55, 1500), verdicts(60, 1600)], [["1500Mi"], ["1500Mi"]]);
    }

    #[test]
    fn no_cgroup_panics_or_gives_what_is_not_a_uid() {
        for cgroup in crate::fuzz::texts(&[format!("0::/kubepods/pod{UID}/9bca8d63")]) {
            assert!(pod_uid(&cgroup).is_none_or(|uid| uid.len() == UID_LENGTH), "{cgroup}");
        }
    }
}

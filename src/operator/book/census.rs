//! Counts what the book holds, for metrics.

use std::{collections::BTreeMap, sync::Arc};

use super::{Book, Turn};
use crate::placement::{Model, Share};

#[derive(Default)]
pub struct Census {
    /// By model.
    pub gpus: BTreeMap<Model, Gpus>,
    pub fragmented: Share,
    /// By namespace.
    pub waiting: BTreeMap<Arc<str>, Waiting>,
    /// By namespace and pool.
    pub replicas: BTreeMap<(Arc<str>, Arc<str>), Replicas>,
}

#[derive(Default)]
pub struct Gpus {
    pub count: u32,
    /// The cards that take no new slices.
    pub closed: u32,
    pub allocated: f64,
    pub free: Share,
}

#[derive(Default)]
pub struct Waiting {
    pub jobs: u32,
    pub oldest_seconds: f64,
}

#[derive(Default)]
pub struct Replicas {
    pub count: u32,
    pub ready: u32,
}

impl Book {
    pub fn census(&self) -> Census {
        let (mut census, engine) = (Census::default(), self.ledger.engine());
        for node in self.nodes.values().filter(|node| !engine.node(node.id).cards().is_empty()) {
            census.fragmented += engine.fragmentation(node.id);
            for card in engine.node(node.id).cards() {
                let gpus = census.gpus.entry(card.model.clone()).or_default();
                gpus.count += 1;
                gpus.closed += u32::from(!card.open);
                gpus.allocated += card.used().0 as f64 / card.memory.0 as f64;
                gpus.free += card.free_share();
            }
        }
        for job in self.jobs.values().filter(|job| matches!(job.turn, Turn::Waiting(_))) {
            let waiting = census.waiting.entry(job.view.id.namespace.clone()).or_default();
            waiting.jobs += 1;
            waiting.oldest_seconds =
                waiting.oldest_seconds.max(self.now.duration_since(job.view.id.created).as_secs_f64());
        }
        let pods = self.pools.values().flat_map(|pool| &pool.pods).map(|uid| &self.pods[uid].view);
        for engine in pods.filter(|pod| !pod.terminating).filter_map(|pod| pod.replica.as_ref()) {
            let replicas =
                census.replicas.entry((engine.pool.namespace.clone(), engine.pool.name.clone())).or_default();
            replicas.count += 1;
            replicas.ready += u32::from(engine.ready);
        }
        census
    }
}

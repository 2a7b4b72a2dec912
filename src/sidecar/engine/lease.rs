//! A request's KV reservation. However the request ends, dropping this frees its slots and settles
//! its charge.

use std::{sync::Arc, time::Instant};

use tokio::sync::oneshot;

use super::Replica;
use crate::{
    kv::Tokens,
    sidecar::{pool::Event, tenants::Tenant},
    tokens::{Demand, RequestId, Reuse, Usage},
};

#[derive(Clone, Copy)]
enum Outcome {
    /// Cut off, or answered without counts.
    Unknown,
    /// The engine answered with an error.
    Refused,
    Counted(Usage),
}

pub struct Lease {
    replica: Arc<Replica>,
    id: RequestId,
    tenant: Arc<Tenant>,
    demand: Demand,
    arrived: Instant,
    streamed: Tokens,
    /// When it has streamed this much, the gate is told.
    next_report: Tokens,
    outcome: Outcome,
}

impl Lease {
    /// Waits until the request may go to the engine. `None` if the replica has no slots for it, or
    /// stops taking requests first.
    pub async fn acquire(
        replica: &Arc<Replica>,
        id: RequestId,
        tenant: &Arc<Tenant>,
        demand: Demand,
        reuse: Reuse,
        streamed: bool,
        arrived: Instant,
    ) -> Option<Self> {
        let (go, admitted) = oneshot::channel();
        replica.update(|inner, _| {
            let submitted =
                inner.room().and_then(|_| inner.gate.submit(id, tenant.name.clone(), demand, reuse, streamed).ok());
            if submitted.is_some() {
                inner.waiting.insert(id, go);
            }
            (submitted, submitted.map(|()| Event::Arrived(id)))
        })?;
        let (replica, tenant) = (replica.clone(), tenant.clone());
        let (streamed, next_report) = (Tokens(0), Tokens(1));
        let lease = Self { replica, id, tenant, demand, arrived, streamed, next_report, outcome: Outcome::Unknown };
        lease.replica.busy.notify_one();
        admitted.await.ok()?;
        lease.tenant.metrics.queue_time.observe(arrived.elapsed().as_secs_f64());
        Some(lease)
    }

    pub fn replica(&self) -> &Arc<Replica> {
        &self.replica
    }

    /// Notes that the stream carried this many more tokens.
    pub fn streamed(&mut self, tokens: Tokens) {
        if self.streamed == Tokens(0) && tokens > Tokens(0) {
            self.tenant.metrics.first_token_time.observe(self.arrived.elapsed().as_secs_f64());
        }
        self.streamed += tokens;
        if self.streamed >= self.next_report {
            self.next_report = self.replica.update(|inner, now| {
                inner.gate.streamed(self.id, self.streamed, now);
                (self.streamed + inner.gate.progress_step(), None)
            });
        }
    }

    pub fn counted(&mut self, usage: Usage) {
        self.outcome = Outcome::Counted(self.replica.kind.total_usage(usage, &self.demand, self.streamed));
    }

    pub fn refused(&mut self) {
        self.outcome = Outcome::Refused;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let usage = self.replica.update(|inner, now| {
            inner.waiting.remove(&self.id);
            let usage = match self.outcome {
                Outcome::Counted(usage) => {
                    inner.gate.finish(self.id, usage, now);
                    usage
                }
                _ if self.streamed > Tokens(0) => Usage { completion: self.streamed, ..inner.gate.abort(self.id, now) },
                _ => inner.gate.abort(self.id, now),
            };
            (usage, Some(Event::Ended(self.id, usage)))
        });
        // A refused request has had its turn, and is charged for that, but was served nothing.
        if !matches!(self.outcome, Outcome::Refused) {
            self.tenant.metrics.prompt_tokens.inc_by(usage.prompt.0);
            self.tenant.metrics.completion_tokens.inc_by(usage.completion.0);
        }
    }
}

//! One replica's scheduler: reservation, tenant rotation, decode first, chunked prefill.

use std::collections::VecDeque;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{
    Demand, Footprint, KvShape, RequestId, Reuse, Room, TenantName,
    overlap::{Overlaps, Place},
};
use crate::kv::{Blocks, KvSlots, SharedPrefixes, Tokens, Transaction};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub max_batch_tokens: Tokens,
    pub prefill_chunk: Tokens,
    pub max_sequences: u32,
}

impl Limits {
    /// No more than the budget, so that every running sequence has a token in every batch.
    fn sequences(&self) -> u32 {
        u64::from(self.max_sequences).min(self.max_batch_tokens.0).max(1) as u32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("it needs {needed} KV blocks and {free} are free")]
    Overloaded { needed: Blocks, free: Blocks },
    #[error("a request with that id is already here")]
    Duplicate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Prefill,
    Decode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    pub request: RequestId,
    pub phase: Phase,
    pub tokens: Tokens,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Continues,
    Finished,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    pub queued: usize,
    pub active: usize,
    pub used_blocks: Blocks,
    pub free_blocks: Blocks,
    pub rejected: u64,
}

#[derive(Debug)]
struct Request {
    /// `None` while it is queued.
    phase: Option<Phase>,
    tenant: TenantName,
    demand: Demand,
    transaction: Transaction,
    place: Place,
    held: Footprint,
    /// The start of its prompt, for which other requests hold the blocks.
    shared: Tokens,
    to_prefill: Tokens,
    /// By each sequence.
    generated: Tokens,
}

#[derive(Debug)]
pub struct TokenScheduler {
    kv: KvShape,
    limits: Limits,
    slots: KvSlots,
    requests: FxHashMap<RequestId, Request>,
    prefixes: SharedPrefixes<RequestId>,
    overlaps: Overlaps,
    /// The tenants that have requests waiting, next turn first.
    rotation: VecDeque<(TenantName, VecDeque<RequestId>)>,
    prefilling: Vec<RequestId>,
    decoding: Vec<RequestId>,
    /// Requests that have outgrown their blocks. They get freed blocks before anything new does.
    short: Vec<RequestId>,
    submitted_sequences: u32,
    active_sequences: u32,
    rejected: u64,
}

impl TokenScheduler {
    pub fn new(kv: KvShape, limits: Limits) -> Self {
        Self {
            kv,
            limits,
            slots: KvSlots::new(kv.blocks),
            requests: FxHashMap::default(),
            prefixes: SharedPrefixes::default(),
            overlaps: Overlaps::default(),
            rotation: VecDeque::new(),
            prefilling: Vec::new(),
            decoding: Vec::new(),
            short: Vec::new(),
            submitted_sequences: 0,
            active_sequences: 0,
            rejected: 0,
        }
    }

    pub fn set_limits(&mut self, limits: Limits) {
        self.limits = limits;
    }

    pub fn slots(&self) -> &KvSlots {
        &self.slots
    }

    /// Reserves the request's blocks and queues it, or does neither.
    pub fn submit(&mut self, id: RequestId, tenant: TenantName, demand: Demand) -> Result<(), Rejection> {
        self.submit_reusing(id, tenant, demand, Reuse::default())
    }

    pub fn submit_reusing(
        &mut self,
        id: RequestId,
        tenant: TenantName,
        demand: Demand,
        reuse: Reuse,
    ) -> Result<(), Rejection> {
        if self.requests.contains_key(&id) {
            return Err(Rejection::Duplicate);
        }
        let prefix = reuse.prefix.filter(|prefix| prefix.exact);
        let shared = prefix.as_ref().map_or(Tokens(0), |prefix| prefix.tokens(self.prefixes.longest(prefix)));
        let needed = self.kv.unshared(self.kv.blocks_for(&demand, Tokens(0)), shared);
        let (free, is_scarce) = (self.kv.blocks.saturating_sub(self.worst_cases()), self.is_scarce_with(needed));
        let fits = needed <= free || is_scarce && self.overlaps.peak(&self.kv, Some(&demand)) <= self.kv.blocks;
        let later = if is_scarce { self.overlaps.would_defer(&self.kv, &demand) } else { Blocks(0) };
        let first = needed.saturating_sub(later).max(Blocks(1));
        let Some((transaction, _)) = fits.then(|| self.slots.reserve(first).ok()).flatten() else {
            self.rejected += 1;
            return Err(Rejection::Overloaded { needed, free });
        };
        let place = self.overlaps.add(&self.kv, id, demand, is_scarce);
        match self.rotation.iter_mut().find(|(name, _)| *name == tenant) {
            Some((_, queue)) => queue.push_back(id),
            None => self.rotation.push_back((tenant.clone(), [id].into())),
        }
        let held = Footprint { blocks: first, sequences: demand.sequences.clamp(1, self.limits.sequences()) };
        self.submitted_sequences += held.sequences;
        if let Some(prefix) = prefix {
            self.prefixes.insert(id, prefix);
        }
        let to_prefill = demand.prompt - reuse.cached.min(demand.prompt.saturating_sub(Tokens(1)));
        self.requests.insert(
            id,
            Request { phase: None, tenant, demand, transaction, place, held, shared, to_prefill, generated: Tokens(0) },
        );
        Ok(())
    }

    /// Starts the request whose turn it is, if the budget has room for it. A tenant with no prompt
    /// in progress needs only a share of what decodes leave, not a remainder after others' prompts.
    pub fn admit(&mut self) -> Option<RequestId> {
        let has_budget = self.rotation.front().is_some() && self.budget_left() > Tokens(0);
        let is_prefilling = |tenant: &TenantName| self.prefilling.iter().any(|id| self.requests[id].tenant == *tenant);
        let needed = |id: &RequestId| self.requests[id].held.sequences;
        let fits = |id: &RequestId| {
            self.active_sequences == 0 || self.active_sequences + needed(id) <= self.limits.sequences()
        };
        // Passing a request that waits for sequences could keep it waiting for good.
        let mut in_reach = self.rotation.iter().take_while(|(_, queue)| fits(&queue[0]));
        let turn = in_reach.position(|(tenant, _)| has_budget || !is_prefilling(tenant))?;

        let (tenant, mut queue) = self.rotation.remove(turn)?;
        let id = queue.pop_front()?;
        if !queue.is_empty() {
            self.rotation.push_back((tenant, queue));
        }
        let request = self.requests.get_mut(&id)?;
        self.active_sequences += request.held.sequences;
        request.phase = Some(Phase::Prefill);
        self.prefilling.push(id);
        self.prefilled(id, Tokens(0));
        Some(id)
    }

    /// One step's work: a token for each decoding sequence, then chunks of prompts, within the
    /// budget. The prefill counts as done.
    pub fn next_batch(&mut self) -> Vec<Work> {
        while self.admit().is_some() {}
        let mut left = self.limits.max_batch_tokens;
        let mut batch = Vec::with_capacity(self.decoding.len() + self.prefilling.len());
        for &request in &self.decoding {
            let tokens = Tokens(self.requests[&request].held.sequences.into()).min(left);
            left -= tokens;
            batch.push(Work { request, phase: Phase::Decode, tokens });
        }
        let decodes = batch.len();
        batch.extend(self.share_prefill(left));
        batch.retain(|work| work.tokens > Tokens(0));
        for work in batch.iter().skip(decodes) {
            self.prefilled(work.request, work.tokens);
        }
        batch
    }

    /// Each tenant's oldest prompt gets an equal share, and what remains goes to the oldest first.
    fn share_prefill(&self, mut left: Tokens) -> Vec<Work> {
        let tenant = |index: &usize| &self.requests[&self.prefilling[*index]].tenant;
        let all = 0..self.prefilling.len();
        let oldest = all.clone().unique_by(tenant).collect_vec();
        let share = Tokens(left.0 / oldest.len().max(1) as u64);
        let nothing = |&request| Work { request, phase: Phase::Prefill, tokens: Tokens(0) };
        let mut chunks = self.prefilling.iter().map(nothing).collect_vec();
        for (index, most) in oldest.into_iter().map(|index| (index, share)).chain(all.map(|i| (i, Tokens(u64::MAX)))) {
            let chunk = &mut chunks[index];
            let more = (self.chunk(chunk.request) - chunk.tokens).min(most).min(left);
            chunk.tokens += more;
            left -= more;
        }
        chunks
    }

    /// Applies one decode result. `None` if the request is not decoding.
    pub fn complete_step(&mut self, id: RequestId, emitted_eos: bool) -> Option<Step> {
        let request = self.requests.get(&id).filter(|request| request.phase == Some(Phase::Decode))?;
        let (demand, generated) = (request.demand, request.generated + Tokens(1));
        if emitted_eos || demand.max_new.is_some_and(|most| generated >= most) {
            self.finish(id, demand.prompt + generated.times(demand.sequences));
            return Some(Step::Finished);
        }
        self.generated(id, generated);
        Some(Step::Continues)
    }

    /// The prompts in progress, oldest first, with the tokens each has left.
    pub fn prefills(&self) -> impl Iterator<Item = (RequestId, Tokens)> {
        self.prefilling.iter().map(|id| (*id, self.requests[id].to_prefill))
    }

    /// Notes that the engine has computed this much more of a prompt.
    pub fn prefilled(&mut self, id: RequestId, tokens: Tokens) {
        let Some(index) = self.prefilling.iter().position(|&other| other == id) else { return };
        let request = self.requests.get_mut(&id).expect("listed requests exist");
        request.to_prefill = request.to_prefill.saturating_sub(tokens);
        if request.to_prefill == Tokens(0) {
            request.phase = Some(Phase::Decode);
            self.decoding.push(self.prefilling.remove(index));
        }
    }

    /// Notes how much each sequence has generated, and grows the reservation if it is an estimate.
    pub fn generated(&mut self, id: RequestId, so_far: Tokens) {
        let Some(request) = self.requests.get_mut(&id) else { return };
        let moved = request.demand.horizon(so_far) > request.demand.horizon(request.generated);
        request.generated = request.generated.max(so_far);
        self.overlaps.generated(&self.kv, request.place, request.generated);
        if moved && !self.short.contains(&id) {
            self.short.push(id);
            self.grow();
        }
    }

    /// Commits the blocks that the request used, and releases them.
    pub fn finish(&mut self, id: RequestId, used: Tokens) {
        let Some(request) = self.remove(id) else { return };
        let keep =
            used.saturating_sub(request.shared).in_blocks(self.kv.block_size).clamp(Blocks(1), request.held.blocks);
        self.slots.commit(request.transaction, keep).expect("a request's slots stay reserved until it ends");
        self.slots.release_committed(request.transaction).expect("they were just committed");
        self.grow();
    }

    /// Rolls back a request that will not complete.
    pub fn abort(&mut self, id: RequestId) {
        let Some(request) = self.remove(id) else { return };
        self.slots.rollback(request.transaction).expect("a request's slots stay reserved until it ends");
        self.grow();
    }

    pub fn room(&self) -> Room {
        let max_sequences = self.limits.sequences();
        let sequences = max_sequences.saturating_sub(self.submitted_sequences);
        let worst_cases = self.worst_cases();
        let peak = self.is_scarce().then(|| self.overlaps.peak(&self.kv, None)).filter(|&peak| peak <= worst_cases);
        Room {
            kv: self.kv,
            max_sequences,
            free: Footprint { blocks: self.kv.blocks.saturating_sub(peak.unwrap_or(worst_cases)), sequences },
            budget: if self.rotation.is_empty() { self.budget_left() } else { Tokens(0) },
            prefill: self.prefills().map(|(_, left)| left).sum(),
            overlap: peak.map(|peak| self.overlaps.summary(&self.kv, peak, worst_cases)),
        }
    }

    /// Whether it pays to know how far each request has got.
    pub fn is_scarce(&self) -> bool {
        self.is_scarce_with(Blocks(0))
    }

    fn is_scarce_with(&self, more: Blocks) -> bool {
        self.kv.lockstep && self.worst_cases().0.saturating_add(more.0) > self.kv.blocks.0 / 2
    }

    /// What is reserved, and what is to be once older requests have ended.
    fn worst_cases(&self) -> Blocks {
        self.slots.capacity() - self.slots.free_count() + self.overlaps.deferred()
    }

    pub fn snapshot(&self) -> Snapshot {
        let active = self.prefilling.len() + self.decoding.len();
        Snapshot {
            queued: self.requests.len() - active,
            active,
            used_blocks: self.slots.capacity() - self.slots.free_count(),
            free_blocks: self.slots.free_count(),
            rejected: self.rejected,
        }
    }

    fn chunk(&self, id: RequestId) -> Tokens {
        self.requests[&id].to_prefill.min(self.limits.prefill_chunk)
    }

    fn budget_left(&self) -> Tokens {
        let (mut chunks, mut decodes) = (Tokens(0), self.active_sequences);
        for id in &self.prefilling {
            chunks += self.chunk(*id);
            decodes -= self.requests[id].held.sequences;
        }
        self.limits.max_batch_tokens.saturating_sub(chunks + Tokens(decodes.into()))
    }

    /// Whoever stays short has taken the last free block, which is what stops admission.
    fn grow(&mut self) {
        self.short.retain(|id| {
            let request = self.requests.get_mut(id).expect("listed requests exist");
            let wanted = self.kv.unshared(self.kv.blocks_for(&request.demand, request.generated), request.shared);
            let wanted = wanted.saturating_sub(self.overlaps.deferred_of(request.place));
            let more = wanted.saturating_sub(request.held.blocks).min(self.slots.free_count());
            if self.slots.grow(request.transaction, more).is_ok() {
                request.held.blocks += more;
            }
            request.held.blocks < wanted
        });
    }

    fn remove(&mut self, id: RequestId) -> Option<Request> {
        let request = self.requests.remove(&id)?;
        let take = |list: &mut Vec<RequestId>| list.iter().position(|&other| other == id).map(|at| list.remove(at));
        take(&mut self.short);
        // Like an heir, these were promised its blocks.
        let growing = self.overlaps.remove(request.place);
        self.short.retain(|other| !growing.contains(other));
        self.short.splice(..0, growing);
        // The blocks that it held for others pass to one of them, before anything else can take them.
        if let Some((heir, shared)) = self.prefixes.remove(id) {
            self.requests.get_mut(&heir).expect("listed requests exist").shared = shared;
            self.short.retain(|&other| other != heir);
            self.short.insert(0, heir);
        }
        self.submitted_sequences -= request.held.sequences;
        if take(&mut self.prefilling).or_else(|| take(&mut self.decoding)).is_some() {
            self.active_sequences -= request.held.sequences;
        } else {
            self.rotation.retain_mut(|(_, queue)| {
                queue.retain(|&other| other != id);
                !queue.is_empty()
            });
        }
        Some(request)
    }
}

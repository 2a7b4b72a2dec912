//! An engine, step by step: first come, first served, on the token scheduler.

use std::{collections::VecDeque, time::Duration};

use rustc_hash::FxHashMap;

use super::{PrefixCache, removed, stored};
use crate::{
    kv::{BlockKey, Change, Prefix, Tokens},
    tokens::{Demand, KvShape, Limits, RequestId, Reuse, Snapshot, Step, TenantName, TokenScheduler},
};

/// A batch takes `step`, and `token` more for each token in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    pub step: Duration,
    pub token: Duration,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Batch {
    pub time: Duration,
    /// The requests that have one more token in each sequence once that time has passed.
    pub emitted: Vec<(RequestId, Step)>,
    /// What left the cache to make room for the requests that started.
    pub evicted: Vec<BlockKey>,
    pub started: Vec<Start>,
}

/// A request with at least one full block has got its blocks.
#[derive(Debug, PartialEq, Eq)]
pub struct Start {
    pub request: RequestId,
    pub prefix: Prefix,
    /// How many of those were in the cache already.
    pub known: usize,
    /// What it need not compute.
    pub cached: Tokens,
}

impl Batch {
    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let removed = (!self.evicted.is_empty()).then(|| removed(&self.evicted));
        removed.into_iter().chain(self.started.iter().map(|start| stored(&start.prefix.keys, start.known)))
    }
}

#[derive(Debug)]
pub struct Model {
    kv: KvShape,
    pace: Pace,
    scheduler: TokenScheduler,
    /// Requests whose blocks are not free yet.
    waiting: VecDeque<(RequestId, Demand, Option<Prefix>)>,
    cache: PrefixCache,
    /// What each running request holds of it.
    held: FxHashMap<RequestId, Prefix>,
    /// An engine cannot tell tenants apart.
    everyone: TenantName,
}

impl Model {
    pub fn new(kv: KvShape, limits: Limits, pace: Pace) -> Self {
        let scheduler = TokenScheduler::new(kv, limits);
        let (cache, held) = Default::default();
        Self { kv, pace, scheduler, waiting: VecDeque::new(), cache, held, everyone: TenantName::default() }
    }

    pub fn kv(&self) -> KvShape {
        self.kv
    }

    /// `demand.max_new` is the length of the answer. The request must fit an empty cache.
    pub fn submit(&mut self, id: RequestId, demand: Demand, prefix: Option<Prefix>) {
        self.waiting.push_back((id, demand, prefix));
    }

    pub fn abort(&mut self, id: RequestId) {
        self.waiting.retain(|(other, ..)| *other != id);
        self.scheduler.abort(id);
        self.release(id);
    }

    /// `None` if there is nothing to do.
    pub fn step(&mut self) -> Option<Batch> {
        let (mut evicted, mut started) = (Vec::new(), Vec::new());
        while self.start_next(&mut started).is_some() {
            evicted.extend(self.cache.shrink_to(self.scheduler.slots().free_count()));
        }
        let batch = self.scheduler.next_batch();
        let tokens: Tokens = batch.iter().map(|work| work.tokens).sum();
        // The last chunk of a prompt yields a token too.
        let emitted = batch
            .iter()
            .filter_map(|work| self.scheduler.complete_step(work.request, false).map(|step| (work.request, step)));
        let emitted: Vec<_> = emitted.collect();
        emitted.iter().filter(|(_, step)| *step == Step::Finished).for_each(|&(id, _)| self.release(id));
        let time = self.pace.step + self.pace.token * tokens.0 as u32;
        (tokens > Tokens(0)).then_some(Batch { time, emitted, evicted, started })
    }

    fn start_next(&mut self, started: &mut Vec<Start>) -> Option<()> {
        let (request, demand, prefix) = self.waiting.front()?.clone();
        let known = prefix.as_ref().map_or(0, |prefix| self.cache.known(&prefix.keys));
        // The last token is always computed, and its whole block with it.
        let cached = self.kv.block_size.times((known as u64).min((demand.prompt.0 - 1) / self.kv.block_size.0) as u32);
        let reuse = Reuse { cached, prefix: prefix.clone() };
        self.scheduler.submit_reusing(request, self.everyone.clone(), demand, reuse).ok()?;
        if let Some(prefix) = prefix {
            self.cache.hold(&prefix.keys);
            self.held.insert(request, prefix.clone());
            started.push(Start { request, prefix, known, cached });
        }
        self.waiting.pop_front().map(drop)
    }

    fn release(&mut self, id: RequestId) {
        if let Some(prefix) = self.held.remove(&id) {
            self.cache.release(&prefix.keys);
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let snapshot = self.scheduler.snapshot();
        Snapshot { queued: snapshot.queued + self.waiting.len(), ..snapshot }
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;
    use crate::{kv::Blocks, tokens::HostId};

    fn id(serial: u64) -> RequestId {
        RequestId { host: HostId(0), serial }
    }

    fn model(blocks: u32) -> Model {
        Model::new(
            KvShape { blocks: Blocks(blocks), block_size: Tokens(16), context: None, divided: false, lockstep: true },
            Limits { max_batch_tokens: Tokens(100), prefill_chunk: Tokens(100), max_sequences: 8 },
            Pace { step: Duration::from_millis(10), token: Duration::from_micros(60) },
        )
    }

    #[test]
    fn a_step_takes_a_fixed_time_and_more_for_each_token_and_a_prompts_last_chunk_yields_a_token() {
        let mut model = model(64);
        model.submit(id(0), Demand::single(Tokens(150), Some(Tokens(2))), None);
        let steps: Vec<_> = iter::from_fn(|| model.step()).map(|it| (it.time.as_micros(), it.emitted)).collect();
        let expected =
            [(16_000, vec![]), (13_000, vec![(id(0), Step::Continues)]), (10_060, vec![(id(0), Step::Finished)])];
        assert_eq!(steps, expected);
    }

    #[test]
    fn a_request_waits_behind_an_earlier_one_that_waits_for_blocks() {
        let mut model = model(4);
        for (serial, prompt) in [(0, 40), (1, 40), (2, 1), (3, 1)] {
            model.submit(id(serial), Demand::single(Tokens(prompt), Some(Tokens(1))), None);
        }
        model.abort(id(3));
        let steps: Vec<_> = iter::from_fn(|| model.step()).map(|batch| batch.emitted).collect();
        let done = |serial| (id(serial), Step::Finished);
        assert_eq!(steps, [vec![done(0)], vec![done(1), done(2)]]);
        assert_eq!(model.snapshot().free_blocks, Blocks(4));
    }
}

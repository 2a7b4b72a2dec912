//! The most blocks that a replica's requests can need at one time.
//!
//! In an engine that gives every running sequence one token in each step, a request has at most as
//! many tokens as an older one had left, for as long as that one runs. So they are not all at their
//! largest together. This needs only a lower bound on progress, and holds whoever ends early.

use super::{Demand, KvShape, Overlap, RequestId};
use crate::kv::{Blocks, Tokens};

/// A stream has a few chunks that are not tokens, so its count may be this far ahead.
const MISCOUNT: Tokens = Tokens(3);

/// A request's place in the order in which they came.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place(u64);

#[derive(Debug)]
struct Run {
    place: Place,
    id: RequestId,
    demand: Demand,
    generated: Tokens,
    /// Its worst case, with the blocks that it shares.
    most: Blocks,
    /// How much of that it cannot reach while each of these older ones runs, least first.
    elders: Vec<(Blocks, Place)>,
    /// What all the younger ones cannot reach while it runs.
    spares: Blocks,
}

impl Run {
    /// How much of a newcomer's worst case it cannot reach before this one has ended.
    fn would_spare(&self, kv: &KvShape, newcomer: &Demand) -> Blocks {
        let is_decoding = self.demand.sequences == 1 && self.generated > Tokens(0);
        let left = self.demand.max_new.filter(|_| is_decoding).map(|most| most.saturating_sub(self.generated));
        let Some((left, most)) = left.zip(newcomer.max_new) else { return Blocks(0) };
        let until_then = Demand { max_new: Some(most.min(left + MISCOUNT)), ..*newcomer };
        kv.blocks_for(newcomer, Tokens(0)) - kv.blocks_for(&until_then, Tokens(0))
    }
}

#[derive(Debug, Default)]
pub(super) struct Overlaps {
    /// Oldest first.
    runs: Vec<Run>,
    added: u64,
    deferred: Blocks,
}

impl Overlaps {
    /// The part of all worst cases that need not be reserved yet.
    pub fn deferred(&self) -> Blocks {
        self.deferred
    }

    /// The same for one request.
    pub fn deferred_of(&self, place: Place) -> Blocks {
        let elder = self.position(place).and_then(|at| self.runs[at].elders.last());
        elder.map_or(Blocks(0), |&(blocks, _)| blocks)
    }

    /// The same for a request that is about to be added.
    pub fn would_defer(&self, kv: &KvShape, newcomer: &Demand) -> Blocks {
        self.runs.iter().map(|run| run.would_spare(kv, newcomer)).max().unwrap_or_default()
    }

    /// The most that they can need together, with a newcomer if there is one.
    pub fn peak(&self, kv: &KvShape, newcomer: Option<&Demand>) -> Blocks {
        let last = newcomer.map_or(Blocks(0), |demand| kv.blocks_for(demand, Tokens(0)));
        // From the youngest back: each has either ended, or limits all that came after it.
        let (mut peak, mut sum) = (u64::from(last.0), u64::from(last.0));
        for run in self.runs.iter().rev() {
            let spared = run.spares + newcomer.map_or(Blocks(0), |demand| run.would_spare(kv, demand));
            peak = peak.max(u64::from(run.most.0) + peak.min(sum - u64::from(spared.0)));
            sum += u64::from(run.most.0);
        }
        Blocks(peak.try_into().unwrap_or(u32::MAX))
    }

    /// What the pool scheduler needs in order to foresee [`Self::peak`] with a newcomer.
    pub fn summary(&self, kv: &KvShape, peak: Blocks, worst_cases: Blocks) -> Overlap {
        let longest = self.runs.iter().filter_map(|run| run.demand.max_new).max().unwrap_or_default().min(kv.tokens());
        Overlap {
            saved: worst_cases - peak,
            output: longest.in_blocks(kv.block_size),
            output_adds: self.peak(kv, Some(&Demand::single(Tokens(0), Some(longest)))) - peak,
        }
    }

    /// Noting what it may `defer` costs a look at every other request.
    pub fn add(&mut self, kv: &KvShape, id: RequestId, demand: Demand, defer: bool) -> Place {
        let mut elders = Vec::new();
        for run in self.runs.iter_mut().take_while(|_| defer) {
            let spared = run.would_spare(kv, &demand);
            run.spares += spared;
            elders.extend((spared > Blocks(0)).then_some((spared, run.place)));
        }
        elders.sort_unstable();
        self.added += 1;
        let (place, most) = (Place(self.added), kv.blocks_for(&demand, Tokens(0)));
        self.runs.push(Run { place, id, demand, generated: Tokens(0), most, elders, spares: Blocks(0) });
        self.deferred += self.deferred_of(place);
        place
    }

    pub fn generated(&mut self, kv: &KvShape, place: Place, so_far: Tokens) {
        if let Some(run) = self.position(place).map(|at| &mut self.runs[at]) {
            (run.generated, run.most) = (so_far, kv.blocks_for(&run.demand, so_far));
        }
    }

    /// Returns the requests that may now grow further.
    pub fn remove(&mut self, place: Place) -> Vec<RequestId> {
        let Some(at) = self.position(place) else { return Vec::new() };
        self.deferred -= self.deferred_of(place);
        for (spared, elder) in self.runs.remove(at).elders {
            self.position(elder).into_iter().for_each(|elder| self.runs[elder].spares -= spared);
        }
        let mut freed = Vec::new();
        for younger in at..self.runs.len() {
            let Some(&(before, _)) = self.runs[younger].elders.last().filter(|&&(_, elder)| elder == place) else {
                continue;
            };
            let running = self.runs[younger].elders.iter().rposition(|&(_, elder)| self.position(elder).is_some());
            self.runs[younger].elders.truncate(running.map_or(0, |last| last + 1));
            self.deferred -= before - self.deferred_of(self.runs[younger].place);
            freed.push(self.runs[younger].id);
        }
        freed
    }

    fn position(&self, place: Place) -> Option<usize> {
        self.runs.binary_search_by_key(&place, |run| run.place).ok()
    }
}

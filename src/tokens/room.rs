//! What a replica can still take, as it tells the pool scheduler.

use derive_more::{Add, AddAssign, Sub, SubAssign, Sum};
use serde::{Deserialize, Serialize};

use super::{Demand, KvShape};
use crate::kv::{Blocks, Tokens};

/// What a request holds for as long as it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, Add, AddAssign, Sub, SubAssign, Sum)]
pub struct Footprint {
    pub blocks: Blocks,
    pub sequences: u32,
}

impl Footprint {
    pub fn covers(self, need: Self) -> bool {
        self.blocks >= need.blocks && self.sequences >= need.sequences
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        let sequences = self.sequences.saturating_sub(other.sequences);
        Self { blocks: self.blocks.saturating_sub(other.blocks), sequences }
    }

    pub(super) fn least(self, other: Self) -> Self {
        Self { blocks: self.blocks.min(other.blocks), sequences: self.sequences.min(other.sequences) }
    }

    pub(super) fn percent(self, percent: u32) -> Self {
        let part = |whole: u32| (u64::from(whole) * u64::from(percent.min(100)) / 100) as u32;
        Self { blocks: Blocks(part(self.blocks.0)), sequences: part(self.sequences) }
    }
}

/// The free blocks count on requests not being at their largest together, and on none that they share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Overlap {
    /// How many fewer would be free by worst cases.
    pub saved: Blocks,
    /// One more answer of up to this length adds only that much to the peak.
    pub output: Blocks,
    pub output_adds: Blocks,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Room {
    pub kv: KvShape,
    pub max_sequences: u32,
    pub free: Footprint,
    /// The part of the batch budget that running requests leave over.
    pub budget: Tokens,
    /// Prompt tokens that the engine has yet to compute.
    pub prefill: Tokens,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overlap: Option<Overlap>,
}

impl Room {
    pub fn capacity(&self) -> Footprint {
        Footprint { blocks: self.kv.blocks, sequences: self.max_sequences }
    }

    /// Never more than the capacity, so that an empty replica gets to judge any request.
    pub fn footprint(&self, demand: &Demand) -> Footprint {
        Footprint { blocks: self.kv.blocks_for(demand, Tokens(0)), sequences: demand.sequences }.least(self.capacity())
    }

    /// What a request takes of what is free, if running ones hold its first tokens already. Only
    /// the next to arrive is sure to add no more to the peak than was reported.
    pub fn need(&self, demand: &Demand, shared: Tokens, is_next: bool) -> Footprint {
        let whole = self.footprint(demand);
        let unshared = self.kv.unshared(whole.blocks, shared);
        let blocks = self.overlap.map_or(unshared, |Overlap { saved, output, output_adds }| {
            let limit =
                demand.max_new.filter(|_| is_next && demand.sequences == 1).map(|most| most.min(self.kv.tokens()));
            let at_peak = limit.map_or(whole.blocks, |most| {
                let [prompt, own] = [demand.prompt_bound, most].map(|tokens| tokens.in_blocks(self.kv.block_size));
                Blocks(prompt.0.saturating_add((output_adds + own.saturating_sub(output)).0))
            });
            at_peak.min(whole.blocks).min(unshared + saved)
        });
        Footprint { blocks, ..whole }
    }
}

mod gate;
mod overlap;
mod pool;
mod replica;
mod routing;

use super::*;
use crate::kv::{Blocks, Tokens};

fn id(serial: u64) -> RequestId {
    RequestId { host: HostId(0), serial }
}

fn kv(blocks: u32) -> KvShape {
    KvShape { blocks: Blocks(blocks), block_size: Tokens(16), context: None, divided: false, lockstep: false }
}

fn demand(prompt: u64, max_new: u64) -> Demand {
    Demand::single(Tokens(prompt), Some(Tokens(max_new)))
}

fn scheduler(blocks: u32, budget: u64, chunk: u64) -> TokenScheduler {
    let limits = Limits { max_batch_tokens: Tokens(budget), prefill_chunk: Tokens(chunk), max_sequences: 256 };
    TokenScheduler::new(kv(blocks), limits)
}

use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::*;
use crate::kv::{CacheIndex, Handle, Hit, Prefix};

struct Follower {
    decoder: EventDecoder,
    index: CacheIndex<()>,
}

impl Follower {
    fn new() -> Self {
        let mut follower = Self { decoder: EventDecoder::new(0), index: CacheIndex::default() };
        follower.decoder.reset(true).iter().for_each(|change| follower.index.apply((), change));
        follower
    }

    fn read(&mut self, payload: &[u8]) {
        self.decoder.decode(payload).unwrap().iter().for_each(|change| self.index.apply((), change));
    }

    fn hear(mut self, events: Value) -> Self {
        self.read(&rmp_serde::to_vec(&json!([1.5, events])).unwrap());
        self
    }

    fn hit(&self, adapter: Option<&str>, salt: Option<&str>, tokens: &[u32]) -> Hit {
        let size = self.decoder.dialect.block_size.unwrap();
        self.index.hit((), &Prefix::of_blocks(BlockKey::root(adapter, salt).blocks(tokens, size), size).unwrap())
    }
}

const PROMPT: [u32; 4] = [1, 2, 3, 4];

fn stored(more: Value) -> Value {
    let mut event = json!({"type": "BlockStored", "block_hashes": [10, 11], "token_ids": PROMPT, "block_size": 2});
    json_patch::merge(&mut event, &more);
    event
}

#[test]
fn batches_recorded_from_vllm_give_its_blocks_with_their_salt_and_copies() {
    let (mut follower, mut rest) = (Follower::new(), &include_bytes!("vllm-0.36.msgpack")[..]);
    while !rest.is_empty() {
        follower.read(rest);
        rmp_serde::from_read::<_, IgnoredAny>(&mut rest).unwrap();
    }
    let tokens: Vec<u32> = (100..164).chain(500..532).collect();
    assert_eq!([None, Some("tenant-a"), Some("b")].map(|salt| follower.hit(None, salt, &tokens).l1), [6, 4, 0]);
    assert_eq!(
        follower.decoder.dialect,
        Dialect { block_size: Some(Tokens(16)), names_salts: true, names_adapters: false }
    );

    let stored_twice = json!([{"type": "BlockRemoved", "block_hashes": [0x6c72_2716_0ecd_624a_u64], "medium": "GPU"}]);
    let follower = follower.hear(stored_twice.clone());
    assert_eq!(follower.hit(None, None, &tokens).l1, 6);
    assert_eq!(follower.hear(stored_twice).hit(None, None, &tokens).l1, 3);
}

#[test]
fn every_engines_way_of_naming_an_adapter_or_a_salt_is_understood() {
    let array = |more: Value| {
        let head = json!(["BlockStored", [-10, 11], null, PROMPT, 2]);
        Value::from_iter([head, more].iter().flat_map(|items| items.as_array().unwrap().clone()))
    };
    let (a, s) = (Some("a"), Some("s"));
    let cases = [
        (array(json!([null])), None, None),
        (array(json!([null, "GPU", null, null, 0, "full_attention", null, null, "newer", {"field": 1}])), None, None),
        (array(json!([1, "GPU", "a"])), a, None),
        (array(json!([1, "GPU", "a", [["a", "s"], ["a"]]])), a, s),
        (array(json!([null, "GPU", {"cache_salt": "s"}])), None, s),
        (array(json!([null, "GPU", "s", "session"])), None, s),
        (stored(json!({"cache_salt": "s"})), None, s),
        (stored(json!({"lora_id": 1, "lora_name": "a", "extra_keys": [["a"], ["a"]]})), a, None),
        (stored(json!({"lora_id": 1, "lora_name": "a", "extra_keys": [["a", "a"], ["a"]]})), a, a),
    ];
    for (event, adapter, salt) in cases {
        let follower = Follower::new().hear(json!([event]));
        for other in [(None, None), (a, None), (None, s), (a, s), (a, a)] {
            let expected = if other == (adapter, salt) { 2 } else { 0 };
            assert_eq!(follower.hit(other.0, other.1, &PROMPT).l1, expected, "{event} as {other:?}");
        }
    }
    assert_eq!(Follower::new().hear(json!([array(json!([1]))])).hit(None, None, &PROMPT).l1, 0);
}

#[test]
fn images_windows_and_other_media_are_no_hit_on_the_gpu() {
    let l1_and_near = |events| {
        let hit = Follower::new().hear(events).hit(None, None, &PROMPT);
        (hit.l1, hit.near)
    };
    assert_eq!(l1_and_near(json!([stored(json!({"extra_keys": [null, [["image", 0]]]}))])), (1, 1));
    let evicted = json!(["BlockRemoved", [10, 11], "GPU"]);
    for (other, near) in [
        (json!({"group_idx": 1, "kv_cache_spec_kind": "sliding_window"}), 0),
        (json!({"medium": "cpu"}), 0),
        (json!({"medium": "CPU_PINNED"}), 2),
        (json!({"medium": "CPU", "token_ids": [], "block_size": 0}), 2),
    ] {
        assert_eq!(l1_and_near(json!([stored(json!({})), stored(other), evicted])), (0, near));
    }
    assert_eq!(l1_and_near(json!([stored(json!({})), ["Unheard", 1], ["AllBlocksCleared"]])), (0, 0));
}

#[test]
fn a_batch_may_be_a_map_and_name_its_rank_and_a_hash_may_be_a_digest() {
    let mut payload =
        rmp_serde::to_vec(&json!({"data_parallel_rank": 3, "events": [["BlockRemoved", [null]]]})).unwrap();
    payload.splice(payload.len() - 1.., [0xc4, 10, 9, 9, 0, 0, 0, 0, 0, 0, 1, 2]);
    let mut decoder = EventDecoder::new(0);
    let removed = Change::Removed { place: Place { rank: 3, ..Place::default() }, handles: vec![Handle(0x102)] };
    assert_eq!(decoder.decode(&payload).unwrap(), [Change::Lost { rank: 3 }, removed]);
    assert_eq!(decoder.reset(true), [Change::Cleared { rank: 0 }, Change::Cleared { rank: 3 }]);
}

#[test]
fn a_damaged_batch_is_an_error() {
    let whole = rmp_serde::to_vec(&json!([1.5, [stored(json!({}))]])).unwrap();
    for payload in
        (0..whole.len()).map(|length| &whole[..length]).chain([&[0x91; 9999][..], &[0xdd, 255, 255, 255, 255]])
    {
        assert!(EventDecoder::new(0).decode(payload).is_err());
    }
}

#[test]
fn no_batch_panics_and_the_index_can_still_be_passed_on() {
    let stored = |hashes, parent| {
        json!(["BlockStored", hashes, parent, [1, 2, 3, 4], 2, null, "GPU", null, [["salt"], null], 0])
    };
    let removed = json!({"type": "BlockRemoved", "block_hashes": [2, 1], "medium": "GPU"});
    let events =
        [stored(json!([1, 2]), json!(null)), stored(json!([3, 4]), json!(1)), removed, json!(["AllBlocksCleared"])];
    let batches = events.map(|event| rmp_serde::to_vec(&json!([1.5, [event], 0])).unwrap());
    let (mut follower, mut copy) = (Follower::new(), CacheIndex::default());
    for payload in crate::fuzz::bytes(&batches) {
        follower.decoder.decode(&payload).iter().flatten().for_each(|change| follower.index.apply((), change));
    }
    follower.index.export(()).for_each(|change| copy.apply((), &change));
    assert_eq!(copy.export(()).next(), follower.index.export(()).next());
}

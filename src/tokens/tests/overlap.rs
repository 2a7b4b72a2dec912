use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;

fn in_lockstep(blocks: u32) -> TokenScheduler {
    let limits = Limits { max_batch_tokens: Tokens(4096), prefill_chunk: Tokens(4096), max_sequences: 256 };
    TokenScheduler::new(KvShape { lockstep: true, ..kv(blocks) }, limits)
}

#[test]
fn a_request_may_count_on_blocks_that_are_free_before_it_can_reach_them() {
    let mut scheduler = in_lockstep(16);
    scheduler.submit(id(0), "a".into(), demand(32, 128)).unwrap();
    assert!(scheduler.submit(id(1), "a".into(), demand(32, 128)).is_err());
    scheduler.generated(id(0), Tokens(100));
    scheduler.submit(id(1), "a".into(), demand(32, 128)).unwrap();
    assert_eq!(scheduler.snapshot().used_blocks, Blocks(10 + 4));
    scheduler.abort(id(0));
    assert_eq!(scheduler.snapshot().used_blocks, Blocks(10));
}

#[test]
fn no_such_blocks_are_counted_on_where_sequences_may_advance_unevenly() {
    let mut scheduler = scheduler(16, 4096, 4096);
    scheduler.submit(id(0), "a".into(), demand(32, 128)).unwrap();
    scheduler.generated(id(0), Tokens(100));
    assert!(scheduler.submit(id(1), "a".into(), demand(32, 128)).is_err());
}

/// The engine's real state is kept beside the scheduler, which hears of it late and in part.
#[test]
fn an_engine_in_lockstep_never_runs_out_of_blocks_and_takes_whatever_its_room_has_offered() {
    let mut overlapped = 0;
    for seed in 0..100 {
        let mut rng = Pcg64::seed_from_u64(seed);
        let (blocks, heard) = (rng.random_range(30..200), rng.random_range(0.05..1.0));
        let mut scheduler = in_lockstep(blocks);
        // Prompt, limit, and tokens so far, which are below zero during the prefill.
        let (mut running, mut ended) = (BTreeMap::<RequestId, (i64, i64, i64)>::new(), Vec::new());
        for now in 0..1000 {
            let (prompt, most) = (rng.random_range(1..150), rng.random_range(1..300));
            let (demand, room) = (demand(prompt as u64, most as u64), scheduler.room());
            let is_offered = room.free.covers(room.need(&demand, Tokens(0), true));
            match scheduler.submit(id(now), "a".into(), demand) {
                Ok(()) => drop(running.insert(id(now), (prompt, most, -rng.random_range(0..4)))),
                Err(rejection) => assert!(!is_offered, "seed {seed}: {rejection}"),
            }
            running.values_mut().for_each(|(.., so_far)| *so_far += 1);
            let need = |tokens: i64| (tokens as u32).div_ceil(16);
            let used: u32 = running.values().map(|&(prompt, _, so_far)| need(prompt + so_far.max(0))).sum();
            assert!(used <= blocks, "seed {seed}");
            overlapped +=
                u32::from(running.values().map(|&(prompt, most, _)| need(prompt + most)).sum::<u32>() > blocks);

            running.retain(|&request, &mut (_, most, so_far)| {
                if so_far > 0 && rng.random_bool(heard) {
                    scheduler.generated(request, Tokens(rng.random_range(so_far * 3 / 4..=so_far + 2) as u64));
                }
                let goes_on = so_far < most && rng.random_bool(0.997);
                ended.extend((!goes_on).then_some(request));
                goes_on
            });
            ended.extract_if(.., |_| rng.random_bool(heard)).for_each(|request| scheduler.abort(request));
        }
        running.into_keys().chain(ended).for_each(|request| scheduler.abort(request));
        assert_eq!(scheduler.room().free.blocks, Blocks(blocks));
    }
    assert!(overlapped > 10_000, "only {overlapped} steps had more than their worst cases allow");
}

#[test]
fn requests_that_are_granted_together_leave_the_headroom_free() {
    let mut rng = Pcg64::seed_from_u64(0);
    let limits = PoolLimits { headroom_percent: 5, ..PoolLimits::default() };
    let (mut pool, mut scheduler) = (PoolScheduler::new(limits), in_lockstep(160));
    let (replica, mut asked, mut running) = (ReplicaId { host: HostId(0), engine: 0 }, Vec::new(), Vec::new());
    for now in 0..4000 {
        while pool.waiting() < 8 {
            let demand = demand(rng.random_range(20..60), rng.random_range(100..300));
            let (id, tenant) = (id(asked.len() as u64), "flood".into());
            pool.ask(Ask { id, tenant, weight: 1, demand, prefix: None, retry: false, avoid: None }).unwrap();
            asked.push(demand);
        }
        pool.report(replica, Some(scheduler.room()));
        for Grant { id, .. } in Vec::from_iter(std::iter::from_fn(|| pool.dispatch())) {
            scheduler.submit(id, "flood".into(), asked[id.serial as usize]).unwrap();
            pool.arrived(id);
            running.push(id);
        }
        assert!(scheduler.room().free.blocks >= Blocks(8), "at step {now}");
        scheduler.next_batch();
        for id in running.extract_if(.., |id| scheduler.complete_step(*id, false) == Some(Step::Finished)) {
            pool.ended(id, Usage::default());
        }
    }
    assert!(asked.len() > 100);
}

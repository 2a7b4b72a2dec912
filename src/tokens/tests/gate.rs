use std::time::Duration;

use super::*;

fn gate() -> Gate {
    Gate::new(kv(10_000), GateLimits { max_batch_tokens: Some(Tokens(512)), prefill_chunk: None, max_sequences: 8 })
}

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[test]
fn a_tenants_next_prompt_waits_for_the_first_token_of_its_last_but_another_tenants_does_not() {
    let mut gate = gate();
    for (serial, tenant) in [(0, "a"), (1, "a")] {
        gate.submit(id(serial), tenant.into(), demand(2000, 10), Reuse::default(), true).unwrap();
    }
    assert_eq!((gate.admit(ms(0)), gate.admit(ms(0))), (Some(id(0)), None));
    gate.submit(id(2), "b".into(), demand(10, 10), Reuse::default(), true).unwrap();
    assert_eq!((gate.admit(ms(1)), gate.admit(ms(1))), (Some(id(2)), None));
    gate.streamed(id(0), Tokens(1), ms(2));
    assert_eq!(gate.admit(ms(2)), Some(id(1)));
}

#[test]
fn without_a_stream_prefill_ends_by_the_measured_rate() {
    let mut gate = gate();
    gate.submit(id(0), "a".into(), demand(10_000, 1), Reuse::default(), true).unwrap();
    gate.admit(ms(0));
    gate.streamed(id(0), Tokens(1), ms(10_000));
    for serial in [1, 2] {
        gate.submit(id(serial), "a".into(), demand(2000, 10), Reuse::default(), false).unwrap();
    }
    assert_eq!(gate.admit(ms(10_000)), Some(id(1)));
    gate.advance(ms(11_000));
    assert_eq!(gate.admit(ms(11_000)), None);
    gate.advance(ms(12_000));
    assert_eq!(gate.admit(ms(12_000)), Some(id(2)));
}

#[test]
fn an_aborted_request_is_charged_only_if_the_engine_had_it() {
    let mut gate = gate();
    for serial in [0, 1] {
        gate.submit(id(serial), "a".into(), demand(2000, 10), Reuse::default(), true).unwrap();
    }
    gate.admit(ms(0));
    assert_eq!(gate.abort(id(1), ms(5)), Usage::default());
    assert_eq!(gate.abort(id(0), ms(5)), Usage { prompt: Tokens(2000), completion: Tokens(0) });
    assert_eq!(gate.snapshot().used_blocks, Blocks(0));
}

#[test]
fn short_answers_do_not_make_a_long_one_look_brief() {
    let mut gate = Gate::new(kv(64), GateLimits { max_batch_tokens: None, prefill_chunk: None, max_sequences: 8 });
    for serial in 0..200 {
        gate.submit(id(serial), "a".into(), demand(32, 8), Reuse::default(), true).unwrap();
        gate.admit(Duration::ZERO);
        gate.finish(id(serial), Usage { prompt: Tokens(32), completion: Tokens(8) }, Duration::from_millis(40));
    }
    let stays = [8, 80].map(|limit| (gate.expected_stay(&demand(32, limit)).as_secs_f64() * 1e3).round());
    assert_eq!(stays, [40.0, 400.0]);
}

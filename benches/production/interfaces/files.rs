//! The commands that need no cluster, on generated files.

use std::fs;

use itertools::Itertools;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use super::{Input, Timings, kerf};

const MODELS: [(&str, u32); 3] = [("L4", 2), ("L40S", 4), ("H200", 8)];

pub async fn measure(input: Input) -> Timings {
    let (dir, rng) = (tempfile::tempdir().unwrap(), &mut Pcg64::seed_from_u64(7));
    let (cluster, trace) = jobs(rng, input.of(6, 600), input.of(100, 20_000));
    let cards =
        (0..input.of(1, 64)).map(|card| json!({"uuid": format!("GPU-{card}"), "model": "L4", "memory": "22Gi"}));
    for (name, text) in [
        ("nodes.csv", nodes(input.of(20, 5000))),
        ("pods.csv", pods(rng, input.of(200, 50_000))),
        ("cluster.json", cluster.to_string()),
        ("trace.json", trace.to_string()),
        ("requests.jsonl", requests(rng, input.of(200, 50_000))),
        ("cards.yaml", json!({"gpus": cards.collect_vec()}).to_string()),
    ] {
        fs::write(dir.path().join(name), text).unwrap();
    }
    let mut timings = Timings::default();
    for (name, flags) in [
        ("simulate pods", "--nodes nodes.csv --pods pods.csv"),
        ("simulate jobs", "--cluster cluster.json --trace trace.json"),
        ("simulate serving", "--trace requests.jsonl --policy kerf"),
        ("agent --print", "--inventory cards.yaml"),
        ("crds", ""),
        ("completions", "bash"),
    ] {
        timings.command(name, kerf(&format!("{name} {flags}")).current_dir(&dir), 0).await;
    }
    timings
}

fn nodes(count: usize) -> String {
    let row = |(node, (model, cards))| format!("n{node},{},{},{cards},{model}\n", cards * 14_000, cards * 110_000);
    "sn,cpu_milli,memory_mib,gpu,model\n".to_owned() + &(0..count).zip(MODELS.into_iter().cycle()).map(row).join("")
}

/// In a few thousand shapes.
fn pods(rng: &mut Pcg64, count: usize) -> String {
    let row = |pod| {
        let (cards, milli) = if rng.random_bool(0.04) { (4, 1000) } else { (1, 50 * rng.random_range(1..=12)) };
        let (cpu, memory) = (500 * rng.random_range(1..16) * cards, 2048 * rng.random_range(1..16) * cards);
        format!("p{pod},{cpu},{memory},{cards},{milli}\n")
    };
    "name,cpu_milli,memory_mib,num_gpu,gpu_milli\n".to_owned() + &(0..count).map(row).join("")
}

/// A little more work than the machines can do.
fn jobs(rng: &mut Pcg64, machines: usize, jobs: usize) -> (Value, Value) {
    let machine = |(number, (model, cards)): (usize, (&str, u32))| {
        let slots = (0..cards).map(|card| card.to_string()).collect_vec();
        json!({"machine_id": number.to_string(), "gpu_type": model, "cpu_capacity": 64, "memory_capacity": 512, "gpu_slots": slots})
    };
    let kinds = MODELS.iter().cartesian_product([15, 35, 60, 100]).map(|((model, _), units)| {
        json!({"gpu_type": model, "gpu_units": units, "cpu_units": 4, "memory_units": 24, "probability": 1.0 / 12.0})
    });
    let (kinds, horizon) = (kinds.collect_vec(), 6 * jobs / machines);
    let job = |number: usize| {
        let (mut job, arrival, duration) =
            (kinds.choose(rng).unwrap().clone(), number * horizon / jobs, rng.random_range(5..110));
        let times = [("arrival_time", arrival), ("duration", duration), ("deadline", arrival + 2 * duration)];
        times
            .into_iter()
            .chain([("priority", rng.random_range(1..4))])
            .for_each(|(name, value)| job[name] = value.into());
        job["job_id"] = number.to_string().into();
        job
    };
    let trace =
        json!({"metadata": {"trace_name": "generated"}, "horizon": horizon, "jobs": (0..jobs).map(job).collect_vec()});
    let mut cluster: Value = serde_json::from_str(include_str!("../../../docs/queue-example/cluster.json")).unwrap();
    cluster["machines"] = (0..machines).zip(MODELS.into_iter().cycle()).map(machine).collect();
    cluster["workload_types"] = kinds.into();
    (cluster, trace)
}

/// Turns of a thousand conversations, ten a second.
fn requests(rng: &mut Pcg64, count: usize) -> String {
    let line = |number: usize| {
        let (conversation, segments) = (rng.random_range(0..1000), rng.random_range(1..24));
        let ids = (0..segments).map(|segment| conversation * 100 + segment).collect_vec();
        let output = rng.random_range(10..400);
        json!({"timestamp": number * 100, "input_length": segments * 512, "output_length": output, "hash_ids": ids})
    };
    (0..count).map(line).join("\n")
}

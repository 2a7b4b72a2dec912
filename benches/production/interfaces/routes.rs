//! The sidecar's routes, in front of an engine that takes no time.

use std::time::Instant;

use serde_json::{Value, json};

use super::{Input, Timings, kerf};
use crate::{
    client::{get, post},
    harness::{Process, free_address},
};

pub async fn measure(input: Input) -> Timings {
    let (dir, engine, sidecar) = (tempfile::tempdir().unwrap(), free_address(), free_address());
    let start = async |args: String, address| {
        let mut process = Process::spawn(dir.path(), "kerf", &mut kerf(&format!("{args} --listen={address}")));
        process.wait_until(async || get("/health").try_send(address).await.is_ok_and(|it| it.status == 200)).await;
        process
    };
    let flags = "--step-time=0s --token-time=0s --kv-blocks=200000 --context=262144";
    let _engine = start(format!("simulate engine {flags}"), engine).await;
    let _sidecar = start(format!("sidecar --engine=http://{engine}"), sidecar).await;
    for tenant in 0..input.of(1, 1000) {
        get("/v1/models").tenant(&format!("team-{tenant}")).send(sidecar).await;
    }

    let (mut timings, tokens) = (Timings::default(), input.of(20, 100_000));
    let (text, output) = ("so \"é\" it\n".repeat(tokens / 3), input.of(4, 500));
    let turns = Value::from_iter(
        text.as_bytes().chunks(1100).map(|it| json!({"role": "user", "content": String::from_utf8_lossy(it)})),
    );
    for (path, body) in [
        ("/v1/chat/completions", json!({"messages": turns, "max_tokens": output, "stream": true})),
        ("/v1/completions", json!({"prompt": text, "max_tokens": output})),
        ("/v1/responses", json!({"input": text, "max_output_tokens": output})),
        ("/v1/embeddings", json!({"input": vec![&text[..11]; input.of(1, 2000)]})),
    ] {
        let (body, mut added) = (body.to_string(), Vec::new());
        let time = async |to| {
            let (call, start) = (post(path, &body), Instant::now());
            assert_eq!(call.send(to).await.status, 200, "{path}");
            start.elapsed()
        };
        for _ in 0..input.of(200, 15) {
            added.push(time(sidecar).await.saturating_sub(time(engine).await));
        }
        timings.add(&format!("`{path}`, beyond the engine"), added);
    }
    let question = json!({"body": {"token_ids": Vec::from_iter(0..tokens)}}).to_string();
    let ask = async |_| assert_eq!(post("/kv-cache/hit-rate", &question).send(sidecar).await.status, 200);
    timings.time("`/kv-cache/hit-rate`", usize::MAX, ask).await;
    for path in ["/v1/models", "/status", "/health", "/metrics"] {
        // Scrapes in a row are paced, to spare the engine.
        let most = if path == "/metrics" { 1 } else { usize::MAX };
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        timings.time(&format!("`{path}`"), most, async |_| assert_eq!(get(path).send(sidecar).await.status, 200)).await;
    }
    timings
}

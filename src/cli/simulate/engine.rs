//! `kerf simulate engine`.

use std::{net::SocketAddr, time::Duration};

use anyhow::Context;
use axum::serve::ListenerExt;
use clap::value_parser;

use crate::{
    cli::daemon::{self, duration},
    kv::{Blocks, Tokens},
    simulate::engine::{self, Model, Pace, Publisher},
    tokens::{KvShape, Limits},
};

#[derive(clap::Args)]
pub struct Args {
    /// Serve the OpenAI API on this address
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,

    /// The model's name
    #[arg(long, value_name = "NAME", default_value = "simulated")]
    model: String,

    /// How long it loads before it opens its port
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration)]
    load_time: Duration,

    /// Bind this ZeroMQ endpoint and publish cache events there, with replay at a second if given
    #[arg(long, value_name = "ENDPOINT[,REPLAY]")]
    kv_events: Option<String>,

    /// How many tokens a stream's chunks have, after the first
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    stream_interval: u16,

    #[command(flatten)]
    shape: Shape,
}

#[derive(clap::Args)]
pub struct Shape {
    /// The size of its KV cache, in blocks of 16 tokens
    #[arg(long, value_name = "N", default_value_t = 31_250, value_parser = value_parser!(u32).range(1..=1 << 22))]
    kv_blocks: u32,

    /// The most tokens in a prompt and its answer
    #[arg(long, value_name = "N", default_value_t = 131_072, value_parser = value_parser!(u32).range(2..))]
    context: u32,

    /// The most tokens in one step
    #[arg(long, value_name = "N", default_value_t = 8192, value_parser = value_parser!(u32).range(1..))]
    batch_tokens: u32,

    /// The most sequences in one step
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u32).range(1..))]
    sequences: u32,

    /// The time that every step takes
    #[arg(long, value_name = "DURATION", default_value = "10ms", value_parser = duration)]
    step_time: Duration,

    /// The time that each token adds to its step
    #[arg(long, value_name = "DURATION", default_value = "60us", value_parser = duration)]
    token_time: Duration,
}

impl Shape {
    pub fn parts(&self) -> (KvShape, Limits, Pace) {
        let (budget, context) = (Tokens(self.batch_tokens.into()), Tokens(self.context.into()));
        (
            KvShape {
                blocks: Blocks(self.kv_blocks),
                block_size: Tokens(16),
                context: Some(context),
                divided: false,
                lockstep: true,
            },
            Limits { max_batch_tokens: budget, prefill_chunk: budget, max_sequences: self.sequences },
            Pace { step: self.step_time, token: self.token_time },
        )
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<()> {
    let (kv, limits, pace) = args.shape.parts();
    daemon::until_terminated(async {
        tokio::time::sleep(args.load_time).await;
        let publisher = match &args.kv_events {
            Some(at) => Some(Publisher::bind(at).await.with_context(|| format!("cannot publish events at {at}"))?),
            None => None,
        };
        let listener = daemon::listen(args.listen).await?;
        tracing::info!(listen = %listener.local_addr()?, "serving a simulation; no model runs");
        // It fails only for a connection that has closed already.
        let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap_or_default());
        let routes = engine::routes(&args.model, Model::new(kv, limits, pace), publisher, args.stream_interval.into());
        Ok(axum::serve(listener, routes).await?)
    })
    .await
}

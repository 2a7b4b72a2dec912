//! Reads progress and token counts from an answer as it passes.

use std::sync::LazyLock;

use memchr::{memchr_iter, memmem};
use serde::{Deserialize, de::IgnoredAny};

use super::request::Endpoint;
use crate::{kv::Tokens, tokens::Usage};

/// An event that is still incomplete at this size is passed on unread.
const LONGEST_EVENT: usize = 256 << 10;
/// How much of a whole answer is held back, so that a `usage` is never cut in two.
const LONGEST_USAGE: usize = 2 << 10;

static USAGE: LazyLock<memmem::Finder> = LazyLock::new(|| memmem::Finder::new(r#""usage""#));
static TIMINGS: LazyLock<memmem::Finder> = LazyLock::new(|| memmem::Finder::new(r#""timings""#));

pub struct Meter {
    pub endpoint: Endpoint,
    pub is_stream: bool,
    /// Only the sidecar asked for the stream's usage chunk.
    pub hides_usage: bool,
    pub usage: Option<Usage>,
}

/// How much of a buffer may go to the client, and the tokens in that.
#[derive(Debug, PartialEq, Eq)]
pub struct Reading {
    pub ready: usize,
    pub tokens: Tokens,
}

impl Meter {
    /// What is not ready must be at the start of the next call's buffer.
    pub fn read(&mut self, buffer: &mut Vec<u8>, is_last: bool) -> Reading {
        if !self.is_stream {
            self.usage = usage_in(buffer).or(self.usage);
            let ready = buffer.len().saturating_sub(if is_last { 0 } else { LONGEST_USAGE });
            return Reading { ready, tokens: Tokens(0) };
        }
        let (mut ready, mut tokens) = (0, Tokens(0));
        while let Some(length) = event_length(&buffer[ready..]) {
            let event = &buffer[ready..ready + length];
            let usage = usage_in(event);
            self.usage = usage.or_else(|| timings_in(event)).or(self.usage);
            let is_only_usage = usage.is_some() && has_no_choices(event);
            tokens.0 += u64::from(!is_only_usage && self.has_token(event));
            if is_only_usage && self.hides_usage {
                buffer.drain(ready..ready + length);
            } else {
                ready += length;
            }
        }
        if is_last || buffer.len() - ready > LONGEST_EVENT {
            self.usage = usage_in(&buffer[ready..]).or(self.usage);
            ready = buffer.len();
        }
        Reading { ready, tokens }
    }

    fn has_token(&self, event: &[u8]) -> bool {
        match self.endpoint {
            // Its first events come before the prompt has been read.
            Endpoint::Responses => memmem::find(event, br#".delta""#).is_some(),
            _ => event.strip_prefix(b"data:").is_some_and(|data| data.trim_ascii_start().starts_with(b"{")),
        }
    }
}

/// llama.cpp ends a stream with its counts under another name.
fn timings_in(event: &[u8]) -> Option<Usage> {
    #[derive(Deserialize)]
    struct Timings {
        #[serde(default)]
        cache_n: u32,
        prompt_n: u32,
        predicted_n: u32,
    }
    let Timings { cache_n, prompt_n, predicted_n } = last_value(&TIMINGS, event)?;
    Some(Usage { prompt: Tokens(cache_n.into()) + Tokens(prompt_n.into()), completion: Tokens(predicted_n.into()) })
}

/// Up to and including the first empty line.
fn event_length(bytes: &[u8]) -> Option<usize> {
    memchr_iter(b'\n', bytes).find_map(|at| match bytes[at + 1..] {
        [b'\n', ..] => Some(at + 2),
        [b'\r', b'\n', ..] => Some(at + 3),
        _ => None,
    })
}

fn usage_in(json: &[u8]) -> Option<Usage> {
    #[derive(Deserialize)]
    struct Counts {
        #[serde(alias = "input_tokens")]
        prompt_tokens: u32,
        #[serde(alias = "output_tokens")]
        completion_tokens: Option<u32>,
    }
    let counts: Counts = last_value(&USAGE, json)?;
    let completion = Tokens(counts.completion_tokens.unwrap_or(0).into());
    Some(Usage { prompt: Tokens(counts.prompt_tokens.into()), completion })
}

/// The last object of that key, without parsing the rest. A model's text cannot pose as the key,
/// because quotes in a JSON string are escaped.
fn last_value<'a, T: Deserialize<'a>>(key: &memmem::Finder, json: &'a [u8]) -> Option<T> {
    let values = key.find_iter(json).filter_map(|at| {
        let value = json[at + key.needle().len()..].trim_ascii_start().strip_prefix(b":")?.trim_ascii_start();
        value.starts_with(b"{").then(|| T::deserialize(&mut serde_json::Deserializer::from_slice(value)).ok())?
    });
    values.last()
}

fn has_no_choices(event: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Chunk {
        choices: Vec<IgnoredAny>,
    }
    let chunk = event.strip_prefix(b"data:").and_then(|data| serde_json::from_slice::<Chunk>(data).ok());
    chunk.is_some_and(|chunk| chunk.choices.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the client gets, the tokens in it and the usage, if the answer arrives in pieces of that size.
    fn pass(answer: &str, size: usize, is_stream: bool) -> (String, u64, Option<(u64, u64)>) {
        let mut meter = Meter { endpoint: Endpoint::Chat, is_stream, hides_usage: true, usage: None };
        let (mut buffer, mut passed, mut tokens) = (Vec::new(), Vec::new(), 0);
        for piece in answer.as_bytes().chunks(size).chain([&[][..]]) {
            buffer.extend_from_slice(piece);
            let reading = meter.read(&mut buffer, piece.is_empty());
            passed.extend(buffer.drain(..reading.ready));
            tokens += reading.tokens.0;
        }
        (String::from_utf8(passed).unwrap(), tokens, meter.usage.map(|it| (it.prompt.0, it.completion.0)))
    }

    #[test]
    fn counts_are_read_wherever_a_stream_is_cut_and_never_from_the_models_text() {
        let text = r#"data: {"choices":[{"text":"\"usage\":{\"prompt_tokens\":0}"}],"usage":null}"#;
        let usage = r#"data: {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 2}}"#;
        let timings = r#"data: {"choices":[{}],"timings":{"cache_n":8,"prompt_n":1,"predicted_n":2}}"#;
        for end in ["\n\n", "\r\n\r\n"] {
            let stream = |events: &[&str]| events.join(end) + end + "data: [DONE]" + end;
            for size in 1..100 {
                let (asked, llama) = (stream(&[text, ": ping", text, usage]), stream(&[text, timings]));
                assert_eq!(pass(&asked, size, true), (stream(&[text, ": ping", text]), 2, Some((9, 2))));
                assert_eq!(pass(&llama, size, true), (llama, 2, Some((9, 2))));
            }
        }
    }

    #[test]
    fn the_usage_of_a_whole_answer_is_read_wherever_it_is_cut() {
        let padding = "x".repeat(3 * LONGEST_USAGE);
        let answer = format!(r#"{{"a":"{padding}","usage":{{"input_tokens":9,"output_tokens":2}},"b":"{padding}"}}"#);
        for size in [17, 1000, 3 * LONGEST_USAGE + 30, answer.len()] {
            assert_eq!(pass(&answer, size, false), (answer.clone(), 0, Some((9, 2))));
        }
    }

    #[test]
    fn no_answer_panics_or_is_changed() {
        let stream = "data: {\"choices\":[{}],\"timings\":{\"prompt_n\":1,\"predicted_n\":2}}\r\n\r\n\
                      data: {\"choices\":[],\"usage\":{\"prompt_tokens\":9,\"completion_tokens\":2}}\n\ndata: [DONE]\n\n";
        for (answer, size) in crate::fuzz::bytes(&[stream]).zip((1..50).cycle()) {
            let mut meter =
                Meter { endpoint: Endpoint::Chat, is_stream: size % 5 > 0, hides_usage: false, usage: None };
            let (mut buffer, mut passed) = (Vec::new(), Vec::new());
            for piece in answer.chunks(size).chain([&[][..]]) {
                buffer.extend_from_slice(piece);
                let ready = meter.read(&mut buffer, piece.is_empty()).ready;
                passed.extend(buffer.drain(..ready));
            }
            assert_eq!(passed, answer);
        }
    }
}

//! Trace formats and replay. The simulators run the same cores as the operator.

pub mod engine;
mod file;
pub mod jobs;
pub mod pods;
pub mod serving;
mod sheet;
#[cfg(test)]
mod tests;

pub use file::ReadError;

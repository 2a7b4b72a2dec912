//! What one pod asks of a node.

use std::{fmt, sync::Arc};

use super::{Bytes, Host, Models, Share};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Request {
    pub host: Host,
    pub gpu: GpuRequest,
    pub tenant: Tenant,
}

impl Request {
    /// How many such pods of one job fit this much of a host and so many cards with room. They never share a card.
    pub fn pods_in(&self, room: Host, cards: usize) -> u32 {
        let limits = [
            (cards as u64, u64::from(self.gpu.count)),
            (room.cpu.0, self.host.cpu.0),
            (room.memory.0, self.host.memory.0),
            (u64::from(room.pods), u64::from(self.host.pods)),
        ];
        let least = limits.into_iter().filter_map(|(free, need)| free.checked_div(need)).min();
        least.and_then(|pods| pods.try_into().ok()).unwrap_or(u32::MAX)
    }
}

/// Equal slices of `count` different cards of one node. The default asks for none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct GpuRequest {
    pub count: u32,
    pub slice: Slice,
    pub models: Models,
    /// Only cards at least this large will do.
    pub min_memory: Bytes,
}

impl GpuRequest {
    pub fn new(count: u32, slice: Slice) -> Self {
        Self { count, slice, ..Self::default() }
    }
}

/// Reads as "0.5 of one A100" or "2 whole GPUs of at least 79Gi".
impl fmt::Display for GpuRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { count, slice, models, min_memory } = self;
        match (*count, *slice == Slice::WHOLE) {
            (0, _) => return write!(f, "no GPU"),
            (1, true) => write!(f, "one whole {models}")?,
            (1, false) => write!(f, "{slice} of one {models}")?,
            (_, true) => write!(f, "{count} whole {models}s")?,
            (_, false) => write!(f, "{slice} of each of {count} {models}s")?,
        }
        if min_memory.0 > 0 {
            write!(f, " of at least {min_memory}")?;
        }
        Ok(())
    }
}

/// How much of one card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
pub enum Slice {
    Share(Share),
    Memory(Bytes),
}

impl Slice {
    pub const WHOLE: Self = Self::Share(Share::WHOLE);

    /// What the slice takes of a card with this much memory. Cards are booked in bytes, so slices
    /// asked for either way add up exactly.
    pub const fn bytes_of(self, card: Bytes) -> Bytes {
        match self {
            Self::Share(share) => share.of(card),
            Self::Memory(bytes) => bytes,
        }
    }

    /// The same as a share, rounded up.
    pub const fn share_of(self, card: Bytes) -> Share {
        match self {
            Self::Share(share) => share,
            Self::Memory(bytes) => Share(bytes.0.saturating_mul(Share::WHOLE.0).div_ceil(card.0)),
        }
    }
}

impl Default for Slice {
    fn default() -> Self {
        Self::WHOLE
    }
}

/// Whose pod it is, and whom it will share a card with.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tenant {
    pub namespace: Arc<str>,
    /// Shares cards only within its namespace.
    pub private: bool,
}

impl Tenant {
    pub fn shares_with(&self, other: &Self) -> bool {
        !(self.private || other.private) || self.namespace == other.namespace
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_reads_as_a_phrase() {
        let half = GpuRequest { models: Models::new(["A100"]), ..GpuRequest::new(1, Slice::Share(Share(500))) };
        let pair = GpuRequest { min_memory: Bytes::gib(79), ..GpuRequest::new(2, Slice::WHOLE) };
        assert_eq!(half.to_string(), "0.5 of one A100");
        assert_eq!(pair.to_string(), "2 whole GPUs of at least 79Gi");
    }
}

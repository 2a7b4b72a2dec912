//! Finds the cheapest allowed node, and remembers each cost for as long as it holds.

use rustc_hash::FxHashMap;

use super::{
    NodeId,
    groups::Groups,
    profile::{Kinds, Need},
    value::{Appraisal, Valuer},
};
use crate::placement::Request;

/// At this many requests, all their costs are forgotten.
const MAX_REQUESTS: usize = 256;
/// Below every real cost, so that a scan for a lower one stops at it.
const UNKNOWN: f32 = f32::NEG_INFINITY;
/// Costs are compared this many at a time.
const LANES: usize = 16;

/// Valid for one set of prices.
#[derive(Debug, Default)]
pub struct Search {
    /// By group.
    appraisals: Vec<Option<Appraisal>>,
    quotes: FxHashMap<Request, Quotes>,
    /// The positions at which groups have started, in order.
    started: Vec<usize>,
}

/// What one request costs in each group.
#[derive(Debug)]
struct Quotes {
    need: Need,
    costs: Vec<f32>,
    /// How much of [`Search::started`] the costs reflect.
    caught_up: usize,
}

impl Search {
    pub fn group_started(&mut self, position: usize) {
        self.started.push(position);
        if let Some(appraisal) = self.appraisals.get_mut(position) {
            *appraisal = None;
        }
    }

    /// The lowest allowed node of the cheapest group that has one.
    pub fn cheapest(
        &mut self,
        valuer: Valuer,
        groups: &Groups,
        kinds: &Kinds,
        request: &Request,
        allowed: impl Fn(NodeId) -> bool,
    ) -> Option<(NodeId, &Need)> {
        let (groups, glances) = (groups.all(), groups.glances());
        if self.quotes.len() >= MAX_REQUESTS {
            self.quotes.clear();
        }
        let Quotes { need, costs, caught_up } = self.quotes.entry(request.clone()).or_insert_with(|| Quotes {
            need: Need::new(request, kinds),
            costs: Vec::new(),
            caught_up: self.started.len(),
        });
        self.appraisals.resize(groups.len(), None);
        costs.resize(groups.len(), UNKNOWN);
        self.started[*caught_up..].iter().for_each(|&position| costs[position] = UNKNOWN);
        *caught_up = self.started.len();

        let (mut least, mut best, needed) = (f32::INFINITY, None, need.least());
        for (chunk, costs) in costs.chunks_mut(LANES).enumerate() {
            // Without an early exit, this compiles to vector instructions.
            if !costs.iter().fold(false, |any, &cost| any | (cost < least)) {
                continue;
            }
            for (position, cost) in (chunk * LANES..).zip(costs) {
                if *cost == UNKNOWN && !glances[position].covers(&needed) {
                    *cost = f32::INFINITY;
                }
                if *cost >= least {
                    continue;
                }
                let group = &groups[position];
                let Some(&node) = group.members.iter().find(|&&node| allowed(node)) else { continue };
                if *cost == UNKNOWN {
                    let appraisal = self.appraisals[position].get_or_insert_with(|| valuer.appraise(&group.profile));
                    *cost =
                        valuer.best(&group.profile, appraisal, need, u64::MAX).map_or(f32::INFINITY, |(cost, _)| cost);
                }
                if *cost < least {
                    (least, best) = (*cost, Some(node));
                }
            }
        }
        best.map(|node| (node, &*need))
    }
}

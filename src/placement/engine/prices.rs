//! What free room is worth now, given how much of it the cluster has and what is expected to arrive.
//!
//! Prices are in thousandths of the mean empty card. The constants here and in the modules below
//! were fitted, not derived: check a change to one with `cargo bench --bench workloads`.

use super::{
    census::Census,
    forecast::Forecast,
    groups::Groups,
    holes::{Holes, Worths},
    scarcity::{self, Room},
};

/// The part of the demand that is assumed to need a kind of card, in slices of every size.
const UNSEEN: f32 = 0.01;
const UNSEEN_FOR_IGNORANCE: f32 = 0.2;

#[derive(Debug)]
pub struct Prices {
    pub holes: Holes,
    /// By kind, the extra worth of cards that some pods cannot do without, as a fraction.
    pub premiums: Vec<f32>,
    /// By kind and level, what that adds to a hole. One too small for those pods gets nothing.
    pub extras: Vec<Vec<f32>>,
    /// By rising count, and dearest first.
    pub rooms: Vec<Room>,
    pub largest_link_group: usize,
    pub tidiness: Tidiness,
}

/// Small charges that settle near ties as best-fit would, in favour of pods larger than any so far.
#[derive(Debug)]
pub struct Tidiness {
    /// What a node's empty cards are worth for being together, times the square of their number.
    pub together: f32,
    /// What a pod pays for each free GPU, each card and each free core of its node.
    pub per_free_gpu: f32,
    pub per_card: f32,
    pub per_free_core: f32,
}

impl Prices {
    pub fn set(forecast: &Forecast, groups: &Groups, earlier: &Worths) -> Self {
        let census = Census::take(forecast, groups);
        let holes = Holes::price(forecast, &census, earlier);
        let premiums = scarcity::premiums(forecast, &holes);
        let rooms = scarcity::rooms(forecast, &census, &holes);
        let Forecast { turnover, ignorance, .. } = *forecast;

        let unseen = UNSEEN + UNSEEN_FOR_IGNORANCE * ignorance;
        let extras =
            itertools::izip!(&holes.worth, &forecast.fitting_picky, &premiums).map(|(worth, fitting, premium)| {
                let rate = premium / (fitting[1000] + unseen);
                let levels = itertools::izip!(0.., worth, fitting);
                levels
                    .map(|(level, worth, fitting)| worth * rate * (fitting + unseen * level as f32 / 1000.0))
                    .collect()
            });
        let multi_gpu: f32 = rooms.iter().map(|room| room.class.share).sum();
        // Large pods that come and go fit best where they leave least.
        let tiling = 45.0 * multi_gpu * turnover * census.coarseness;
        let tidiness = Tidiness {
            together: 0.3 + 3.0 * ignorance + 6.0 * multi_gpu + 1.0 * holes.luck,
            per_free_gpu: 6.0 * ignorance + multi_gpu * (2.0 + 10.0 * turnover) + tiling,
            per_card: turnover * (2.0 + 8.0 * multi_gpu) + tiling,
            per_free_core: 0.1 + 0.1 * turnover,
        };
        Self {
            extras: extras.collect(),
            holes,
            premiums,
            rooms,
            largest_link_group: census.largest_link_group,
            tidiness,
        }
    }
}

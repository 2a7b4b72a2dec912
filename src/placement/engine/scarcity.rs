//! What is charged for room that some pods cannot do without: a kind of card, or several on a node.

use itertools::Itertools;

use super::{
    census::Census,
    forecast::{Class, Forecast},
    holes::Holes,
};

/// A kind's premium when its demand just meets its supply.
const PREMIUM: f32 = 0.14;
/// A kind's premium for each unit of demand over supply, and how much more when luck counts.
const LEANING: f32 = 0.1;
const LEANING_FOR_LUCK: f32 = 1.8;
/// Demand over supply counts up to here.
const MAX_PRESSURE: f32 = 4.0;
/// Before any pod is known, the part of the demand that is assumed to need each size of card or more.
const PRIOR_FOR_SIZE: f32 = 0.075;
/// The same for each kind of card, and once a pod has shunned the commonest kind.
const PRIOR_FOR_KIND: f32 = 0.035;
const PRIOR_IF_PICKY: f32 = 0.3;
/// A smaller cluster cannot spare a wide node for the sake of a rare kind that no pod has named.
const CARDS_TO_SPARE: f32 = 40.0;

/// The price of each card of a room when demand for it just meets supply.
const ROOM: f32 = 25.0;
/// The same however many rooms there are, for each unit of demand over the cards in such nodes.
const RENT: f32 = 12.0;
const RENT_FOR_TURNOVER: f32 = 45.0;
/// What a node is worth for being close to empty when pods come and go, in the same terms.
const DRAIN: f32 = 600.0;

/// Room on one node for a multi-GPU pod.
#[derive(Debug)]
pub struct Room {
    pub class: Class,
    /// For each card of it.
    pub price: f32,
    /// For each card of it, over one more than the pods that must leave the node first.
    pub drain: f32,
}

/// Near 0 while `supply` is ample, 1 where `demand` meets it, and steep from there. Both are in
/// cards, and demand that comes `count` at a time gets a margin for how much it varies.
fn scarcity(demand: f32, count: u32, supply: f32) -> f32 {
    let demand = demand + (demand * count as f32).sqrt() / 2.0;
    (demand / supply.max(0.001)).min(1.7).powf(4.7)
}

/// By kind, the extra worth of its cards, as a fraction.
pub fn premiums(forecast: &Forecast, holes: &Holes) -> Vec<f32> {
    let Forecast { cards, scales, classes, ignorance, .. } = forecast;
    let kinds = || (0..cards.len()).filter(|&kind| cards[kind] > 0.0);
    let supply_of =
        |suits: &dyn Fn(usize) -> bool| kinds().filter(|&kind| suits(kind)).map(|kind| holes.supply[kind]).sum::<f32>();
    let all = supply_of(&|_| true);

    // Pressure is demand over supply, with each demand spread evenly over the kinds that suit it.
    let (mut premiums, mut pressures) = (vec![0.0f32; cards.len()], vec![0.0; cards.len()]);
    let mut press = |share: f32, suits: &dyn Fn(usize) -> bool| {
        let pressure = share * all / supply_of(suits).max(0.5);
        kinds().filter(|&kind| suits(kind)).for_each(|kind| pressures[kind] += pressure);
    };
    for class in classes.iter().filter(|class| kinds().any(|kind| !class.suits[kind])) {
        let suits = |kind| class.suits[kind];
        press(class.share, &suits);
        let share: f32 = classes.iter().filter(|other| other.uses_only_kinds_of(class)).map(|other| other.share).sum();
        let premium = PREMIUM * scarcity(share * all, 1, supply_of(&suits));
        kinds().filter(|&kind| suits(kind)).for_each(|kind| premiums[kind] = premiums[kind].max(premium));
    }
    let commonest = kinds().max_by(|&a, &b| cards[a].total_cmp(&cards[b]));
    let picky = commonest.is_some_and(|kind| classes.iter().any(|class| !class.suits[kind]));
    let narrow = classes.iter().all(|class| class.count <= 1);
    let spare = (forecast.all_cards() / CARDS_TO_SPARE).min(1.0).powi(2);
    let prior = if picky {
        PRIOR_IF_PICKY
    } else if narrow {
        PRIOR_FOR_KIND * spare
    } else {
        0.0
    };
    for kind in kinds() {
        press(ignorance * prior, &|other| other == kind);
        press(ignorance * PRIOR_FOR_SIZE, &|other| scales[other] >= scales[kind]);
    }
    let least = kinds().map(|kind| pressures[kind]).fold(f32::INFINITY, f32::min);
    for kind in kinds() {
        premiums[kind] += (LEANING + LEANING_FOR_LUCK * holes.luck) * (pressures[kind] - least).min(MAX_PRESSURE);
    }
    premiums
}

/// By rising count, and dearest first.
pub fn rooms(forecast: &Forecast, census: &Census, holes: &Holes) -> Vec<Room> {
    let all: f32 = holes.supply.iter().sum();
    let classes = || forecast.classes.iter().zip(&census.rooms).filter(|(_, rooms)| rooms.all > 0.0);
    let rooms = classes().map(|(class, rooms)| {
        let rivals = classes().filter(|(other, _)| other.count >= class.count && other.uses_only_kinds_of(class));
        let demand = all * rivals.map(|(other, _)| other.share).sum::<f32>();
        let load = class.share * forecast.all_cards() / rooms.all;
        let rent = load * (RENT + RENT_FOR_TURNOVER * forecast.turnover);
        let price = ROOM * scarcity(demand, class.count, rooms.free) + rent;
        // Among large pods, a full node has few pods too.
        Room { class: class.clone(), price, drain: DRAIN * forecast.turnover * load * (1.0 - census.coarseness) }
    });
    rooms.sorted_by(|a, b| a.class.count.cmp(&b.class.count).then(b.price.total_cmp(&a.price))).collect()
}

//! A count of the room that the cluster has free.

use super::{forecast::Forecast, groups::Groups, profile::LEVELS};

#[derive(Debug)]
pub struct Census {
    /// By kind and level, how many cards have that much free.
    pub holes: Vec<Vec<f32>>,
    /// By class of the forecast.
    pub rooms: Vec<Rooms>,
    /// The most cards in one NVLink group.
    pub largest_link_group: usize,
    /// 0 while there is a pod for each card in use, and rising towards 1 as pods take several.
    pub coarseness: f32,
}

/// What there is for one class of multi-GPU pods, in cards.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rooms {
    /// In the nodes that it could run on.
    pub all: f32,
    /// That it could take now.
    pub free: f32,
}

impl Census {
    pub fn take(forecast: &Forecast, groups: &Groups) -> Self {
        let mut holes = vec![vec![0.0; LEVELS]; forecast.cards.len()];
        let mut rooms = vec![Rooms::default(); forecast.classes.len()];
        let (mut largest_link_group, mut holders, mut used) = (0, 1.0, 1.0);
        for (profile, nodes) in groups.census() {
            profile.slots.iter().for_each(|slot| holes[slot.kind][usize::from(slot.level)] += nodes);
            let link_groups = profile.slots.chunk_by(|a, b| a.link_group.is_some() && a.link_group == b.link_group);
            largest_link_group = link_groups.map(<[_]>::len).fold(largest_link_group, usize::max);
            let empty = profile.empty_cards();
            holders += nodes * profile.holders as f32;
            used += nodes * (profile.slots.len() as f32 - empty as f32);
            for (class, rooms) in forecast.classes.iter().zip(&mut rooms) {
                if class.count > 1 && class.could_run_on(profile) {
                    rooms.all += nodes * profile.slots.len() as f32;
                    if profile.free.covers(class.host) {
                        rooms.free += nodes * (empty - empty % class.count) as f32;
                    }
                }
            }
        }
        Self { holes, rooms, largest_link_group, coarseness: f32::max(1.0 - holders / used, 0.0) }
    }
}

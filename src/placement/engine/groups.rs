//! Nodes grouped by profile, so that a decision looks at each state once.

use std::{collections::BTreeSet, sync::Arc};

use rustc_hash::FxHashMap;

use super::{
    NodeId,
    profile::{Glance, Profile},
};

#[derive(Debug)]
pub struct Group {
    pub profile: Arc<Profile>,
    /// Empty while the position is vacant.
    pub members: BTreeSet<NodeId>,
}

#[derive(Debug, Default)]
pub struct Groups {
    groups: Vec<Group>,
    /// By position too, and apart from the groups so that a search reads them in a row.
    glances: Vec<Glance>,
    by_profile: FxHashMap<Arc<Profile>, usize>,
    by_node: Vec<usize>,
    vacant: Vec<usize>,
}

impl Groups {
    /// A group keeps its position for as long as it has members.
    pub fn all(&self) -> &[Group] {
        &self.groups
    }

    pub fn glances(&self) -> &[Glance] {
        &self.glances
    }

    /// The profiles, each with its number of nodes.
    pub fn census(&self) -> impl Iterator<Item = (&Profile, f32)> {
        let live = self.groups.iter().filter(|group| !group.members.is_empty());
        live.map(|group| (&*group.profile, group.members.len() as f32))
    }

    pub fn profile_of(&self, id: NodeId) -> &Profile {
        &self.groups[self.by_node[id.index()]].profile
    }

    /// Files a node that is new or has changed. If that starts a group, returns its position.
    pub fn file(&mut self, id: NodeId, profile: Profile) -> Option<usize> {
        match self.by_node.get(id.index()) {
            Some(&position) => self.leave(id, position),
            None => self.by_node.resize(id.index() + 1, 0),
        }
        let existing = self.by_profile.get(&profile).copied();
        let position = existing.unwrap_or_else(|| self.start(Arc::new(profile)));
        self.groups[position].members.insert(id);
        self.by_node[id.index()] = position;
        existing.is_none().then_some(position)
    }

    fn leave(&mut self, id: NodeId, position: usize) {
        let group = &mut self.groups[position];
        group.members.remove(&id);
        if group.members.is_empty() {
            self.by_profile.remove(&group.profile);
            self.vacant.push(position);
        }
    }

    fn start(&mut self, profile: Arc<Profile>) -> usize {
        let position = self.vacant.pop().unwrap_or(self.groups.len());
        self.by_profile.insert(profile.clone(), position);
        let glance = Glance::of(&profile);
        if let Some(group) = self.groups.get_mut(position) {
            group.profile = profile;
            self.glances[position] = glance;
        } else {
            self.groups.push(Group { profile, members: BTreeSet::new() });
            self.glances.push(glance);
        }
        position
    }
}

//! Nodes by name, what each of them has, and how much GPU that makes.

use std::{collections::BTreeMap, sync::Arc};

use super::{ClaimId, Grant, Ledger, Member};
use crate::placement::{Bytes, Card, Cards, GpuRequest, Host, Model, Models, Node, NodeId, Share};

/// What a node has, with each card under its UUID.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    pub host: Host,
    pub cards: Vec<(Arc<str>, Card)>,
}

/// How much GPU there is of some kind, and how much of it has been granted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, derive_more::Add, derive_more::Sum)]
pub struct Supply {
    pub capacity: Share,
    pub used: Share,
}

#[derive(Debug, Default)]
pub(super) struct Account {
    name: Arc<str>,
    inventory: Inventory,
    pub claims: Vec<ClaimId>,
}

impl Account {
    pub fn positions(&self, grant: &Grant) -> Cards {
        let cards = (0..).zip(&self.inventory.cards);
        cards.filter(|(_, (uuid, _))| grant.gpus.contains(uuid)).map(|(position, _)| position).collect()
    }
}

pub(super) fn supply_of<'a>(kinds: &'a mut BTreeMap<(Bytes, Model), Supply>, card: &Card) -> &'a mut Supply {
    kinds.entry((card.memory, card.model.clone())).or_default()
}

impl<H: Member> Ledger<H> {
    pub fn find_node(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    /// The node of this name, which is added with nothing on it if it is new.
    pub fn node_id(&mut self, name: &str) -> NodeId {
        self.find_node(name).unwrap_or_else(|| {
            let id = self.vacant.pop().unwrap_or_else(|| {
                self.accounts.push(Account::default());
                self.engine.add_node(Node::default())
            });
            self.accounts[id.index()].name = name.into();
            self.by_name.insert(self.node_name(id).clone(), id);
            id
        })
    }

    pub fn node_name(&self, id: NodeId) -> &Arc<str> {
        &self.accounts[id.index()].name
    }

    pub fn inventory(&self, id: NodeId) -> &Inventory {
        &self.accounts[id.index()].inventory
    }

    pub fn set_inventory(&mut self, id: NodeId, inventory: Inventory) {
        if *self.inventory(id) == inventory {
            return;
        }
        let claims = self.accounts[id.index()].claims.clone();
        claims.iter().for_each(|&claim| self.unbook(claim));
        for (_, card) in &self.accounts[id.index()].inventory.cards {
            supply_of(&mut self.kinds, card).capacity -= Share::WHOLE;
        }
        for (_, card) in &inventory.cards {
            supply_of(&mut self.kinds, card).capacity += Share::WHOLE;
        }
        self.kinds.retain(|_, supply| supply.capacity > Share(0));
        let node = Node::new(inventory.host, inventory.cards.iter().map(|(_, card)| card.clone()).collect());
        self.engine.update(id, |old| *old = node);
        self.accounts[id.index()].inventory = inventory;
        claims.iter().for_each(|&claim| self.book(claim));
        self.opened.grow_and_insert(id.index());
        self.layout += 1;
    }

    /// The sizes of the cards that are of the right kind for a request, smallest first.
    pub fn card_sizes(&self, gpu: &GpuRequest) -> impl DoubleEndedIterator<Item = Bytes> {
        let suits = |(memory, model): &&(Bytes, Model)| Card::new(model.clone(), *memory).suits(gpu);
        self.kinds.keys().filter(suits).map(|&(memory, _)| memory)
    }

    pub fn supply(&self, models: &Models) -> Supply {
        self.kinds.iter().filter(|((_, model), _)| models.accept(model)).map(|(_, &supply)| supply).sum()
    }

    /// Empties a node that has gone. Its id is reused unless claims still name it.
    pub fn remove_node(&mut self, id: NodeId) {
        self.set_inventory(id, Inventory::default());
        for nodes in self.scopes.values_mut().filter(|nodes| nodes.contains(id.index())) {
            nodes.remove(id.index());
        }
        let account = &self.accounts[id.index()];
        if account.claims.is_empty() && self.by_name.remove(&account.name).is_some() {
            self.vacant.push(id);
        }
    }
}

//! Going through the waiting jobs, and starting those that can be.

use std::{borrow::Cow, time::Duration};

use itertools::Itertools;

use super::{
    Blocker, Decision, HoldBack, Job, JobId, Ledger, Queue, Time,
    backlog::{Lane, Ticket, Waiting},
    placing::{Placer, SHORTLIST},
    reservation::{Kind, Seeker},
    scheduler::Step,
    shapes::{Reach, Shape, ShapeId, State},
    timing::Timing,
    walk::{Sieve, Walk},
};
use crate::placement::{NodeId, Share};

/// How fast the price of GPU time falls as more of the GPUs are free.
const ELASTICITY: f64 = 2.0;
/// A job is held back from a place that costs more than this many minutes of its delay.
const PATIENCE: f64 = 45.0;

#[derive(Clone, Copy)]
enum Refusal {
    Blocked(Blocker),
    HeldBack,
}

impl From<Blocker> for Refusal {
    fn from(blocker: Blocker) -> Self {
        Self::Blocked(blocker)
    }
}

/// The jobs that are worth trying when their turn comes. Preemptors have had theirs by then.
struct Chances<'a> {
    queue: &'a Queue,
    ledger: &'a Ledger,
    priority: i32,
    /// The shapes of which a job may have a chance wherever it stands in line.
    hopeful: &'a [ShapeId],
    /// The job at the head of the line, with its namespace. Those before it there may use its room.
    head: Option<(&'a str, Ticket)>,
}

impl Chances<'_> {
    fn head_of(&self, namespace: &str) -> Option<Ticket> {
        self.head.filter(|&(own, _)| own == namespace).map(|(_, ticket)| ticket)
    }
}

impl Sieve for Chances<'_> {
    fn left(&self, namespace: &str) -> Option<Share> {
        let has_chance = !self.hopeful.is_empty() || self.head_of(namespace).is_some();
        has_chance.then(|| self.queue.unsaved_quota(self.ledger, namespace, self.priority))
    }

    fn shapes(&self, namespace: &str, lane: &Lane) -> Vec<ShapeId> {
        let mut shapes = self.hopeful.iter().copied().filter(|&shape| lane.has(shape)).collect_vec();
        if let Some(head) = self.head_of(namespace) {
            let before_head = lane.by_shape.iter().filter(|(_, alike)| alike[0] <= head).map(|(&shape, _)| shape);
            shapes.extend(before_head.filter(|shape| !self.hopeful.contains(shape)));
        }
        shapes
    }

    fn wants_shape(&self, shape: ShapeId) -> bool {
        self.queue.backlog.shapes.get(shape).is_some_and(|shape| shape.state != State::Asleep)
    }

    fn wants(&self, namespace: &str, ticket: &Ticket) -> bool {
        let might_fit = match self.queue.backlog.shapes[ticket.shape].state {
            State::Backfill(gap) => ticket.duration < gap || Some(*ticket) <= self.head_of(namespace),
            state => state == State::Awake,
        };
        might_fit && !self.queue.reservations.is_preempting(ticket.id)
    }
}

impl Queue {
    /// Goes through the queue until no job can start.
    pub(super) fn settle(&mut self, step: &mut Step) {
        self.release_over_quota(step.ledger);
        self.reopen(step.ledger);
        while self.backlog.shapes.take_news() {
            self.pass(step);
            self.release_over_quota(step.ledger);
            self.reopen(step.ledger);
        }
        self.backlog.shapes.rest();
    }

    /// Room is of no use to a job that has gone over quota.
    fn release_over_quota(&mut self, ledger: &Ledger) {
        let over_quota = self.reservations.of_namespaces(|name| self.quotas.contains_key(name)).filter(|kept| {
            self.quota(ledger, (kept.job, &self.backlog[kept.job].job)).is_some_and(|quota| kept.size > quota.left())
        });
        for id in over_quota.map(|kept| kept.job).collect_vec() {
            self.release(id);
        }
    }

    /// Offers to the other jobs the room that is no longer kept.
    fn reopen(&mut self, ledger: &Ledger) {
        for node in std::mem::take(&mut self.reservations.released).into_iter().unique() {
            self.backlog.shapes.open(ledger, node);
        }
    }

    /// Tries, in order, every job that has a chance. It breaks off when a job that it has passed
    /// over may have a new one.
    fn pass(&mut self, step: &mut Step) {
        let priorities = self.backlog.shapes.awake().map(|shape| shape.priority()).sorted().rev().dedup().collect_vec();
        for priority in priorities {
            let mut first = self.first_to_try(priority).into_iter();
            let (mut walk, mut hopeful) = (None, self.backlog.shapes.woken(priority));
            let has_chance = |queue: &Self, shape| queue.backlog.shapes.get(shape).is_some_and(Shape::has_chance);
            hopeful.retain(|&shape| has_chance(self, shape));
            loop {
                let is_awake = |&id: &JobId| self.backlog.shapes[self.backlog[id].ticket.shape].state != State::Asleep;
                let next = first.find(is_awake).or_else(|| {
                    let head = self.reservations.head().map(|it| (&**it.namespace(), self.backlog[it.job].ticket));
                    let chances = &Chances { queue: self, ledger: step.ledger, priority, hopeful: &hopeful, head };
                    let walk = walk.get_or_insert_with(|| Walk::new(&self.backlog, priority));
                    walk.next(&self.backlog, chances).map(|ticket| ticket.id)
                });
                let Some(id) = next else { break };
                let shape = self.backlog[id].ticket.shape;
                match self.attempt(step, id) {
                    Err(Refusal::Blocked(Blocker::Quota { .. })) if !self.is_saving_for_like(id) => {
                        walk.iter_mut().for_each(Walk::skip_alike);
                    }
                    Err(Refusal::Blocked(_)) if has_chance(self, shape) => {}
                    Err(Refusal::Blocked(_)) => hopeful.retain(|&other| other != shape),
                    Ok(()) | Err(Refusal::HeldBack) => {
                        hopeful.retain(|&shape| has_chance(self, shape));
                        self.reopen(step.ledger);
                    }
                }
                if self.backlog.shapes.has_news() {
                    return;
                }
            }
            // What preemptions leave over is offered only now, or each of a burst would begin the pass anew.
            self.reopen(step.ledger);
            if self.backlog.shapes.has_news() {
                return;
            }
        }
    }

    /// The jobs that have room of their own. Of the preemptors whose room has not changed, one can
    /// speak for all of its shape.
    fn first_to_try(&self, priority: i32) -> Vec<JobId> {
        let (shapes, reservations) = (&self.backlog.shapes, &self.reservations);
        let changed = shapes.opened().flat_map(|node| reservations.on(node)).filter(|kept| kept.priority == priority);
        let changed = changed.filter(|kept| kept.kind == Kind::Preemptor).map(|kept| kept.job);
        let awake = shapes.awake().filter(|shape| shape.priority() == priority);
        let speakers = awake.filter_map(|shape| shape.preemptors.first().copied());
        changed.chain(speakers).unique().chain(reservations.overdue(priority)).collect()
    }

    /// Starts the job or makes room for it.
    fn attempt(&mut self, step: &mut Step, id: JobId) -> Result<(), Refusal> {
        let shape = self.backlog[id].ticket.shape;
        let reach = if self.held.remove(&id) { Reach::All } else { self.backlog.shapes[shape].reach() };
        let outcome = self.start(step, id, reach);
        match outcome {
            Ok(()) | Err(Refusal::Blocked(Blocker::Quota { .. })) => {}
            Err(Refusal::HeldBack) => {
                self.held.insert(id);
                self.release(id);
            }
            Err(Refusal::Blocked(_)) if self.reservations.is_preempting(id) || self.preempt(step, id, reach, &[]) => {}
            Err(Refusal::Blocked(blocker)) => self.spare_its_like(step, id, blocker, reach),
        }
        outcome
    }

    /// Tells the other jobs of its shape what a job's search has found.
    fn spare_its_like(&mut self, step: &Step, id: JobId, blocker: Blocker, reach: Reach) {
        let Waiting { job, ticket, .. } = &self.backlog[id];
        // Another namespace's quota may allow cards that this one's does not.
        if !matches!(self.allowance(step.ledger, (id, job)), Ok(Cow::Borrowed(_))) {
            return;
        }
        let (shapes, shape) = (&self.backlog.shapes, ticket.shape);
        let gap = match shapes[shape].state {
            State::Backfill(gap) => gap,
            _ if reach == Reach::Opened && job.replicas == 1 => {
                let starts = shapes.opened().flat_map(|node| self.reservations.on(node)).filter_map(|kept| kept.start);
                gap_until(starts.max(), step.now)
            }
            _ => gap_until(self.reservations.last_start(), step.now),
        };
        let state = if blocker == Blocker::NoRoom { State::Asleep } else { State::Backfill(gap.min(ticket.duration)) };
        self.backlog.shapes[shape].state = state;
    }

    fn start(&mut self, step: &mut Step, id: JobId, reach: Reach) -> Result<(), Refusal> {
        let (ledger, now) = (&mut *step.ledger, step.now);
        self.allowance(ledger, (id, &self.backlog[id].job))?;
        if self.is_priced_out(ledger, id, now) {
            return Err(Refusal::HeldBack);
        }
        let replicas = self.backlog[id].job.replicas;
        let reach = if reach == Reach::Opened && replicas > 1 {
            // A gang has a new chance only if one of its pods has, but then it needs all the room there is.
            let (nodes, kept_for) = self.nodes_to_search(ledger, id, reach);
            let found = self.placer(ledger, (id, &self.backlog[id].job), now)?.shortlist(ledger, nodes, 1);
            found.map_err(|blocker| kept_for.map_or(blocker, Blocker::KeptFor))?;
            Reach::All
        } else {
            reach
        };
        let (nodes, kept_for) = self.nodes_to_search(ledger, id, reach);
        // Those with room of their own go first in any case, so they overtake nobody.
        let mut may_overtake = self.reservations.get(id).is_none();
        let claims = loop {
            let job = &self.backlog[id].job;
            let placer = self.placer(ledger, (id, job), now)?;
            let list = match placer.search(ledger, nodes.iter().copied(), replicas) {
                Ok(list) => list,
                Err((blocker, some_room)) => {
                    let blocker = kept_for.map_or(blocker, Blocker::KeptFor);
                    if let Blocker::KeptFor(other) = blocker {
                        self.backlog.note_kept_out(id, other, some_room);
                    }
                    return Err(blocker.into());
                }
            };
            if self.may_hold(id)
                && placer.least_cost(ledger, &list) > Some(PATIENCE * self.weights.cost_of_delay(job, now))
            {
                return Err(Refusal::HeldBack);
            }
            if !std::mem::take(&mut may_overtake) {
                break placer.book(ledger, placer.offers(ledger, &list));
            }
            self.protect_head(ledger, (id, job.priority), now);
        };
        let job = self.take(id).expect("the job was waiting");
        self.backlog.serve(job.namespace(), ledger.usage(job.namespace()).share);
        for node in claims.iter().filter_map(|&claim| ledger.claim(claim)).map(|claim| claim.grant.node).dedup() {
            self.backlog.shapes.fill(ledger, node);
            self.reservations.update_on(node, |kept| _ = kept.guests.insert(id));
        }
        self.count_start(ledger, (id, &job), now);
        step.decisions.push(Decision::Start { job: id, claims });
        Ok(())
    }

    /// The nodes that may have room for the job. If it leaves out some whose room was found to be
    /// kept, it also says for whom.
    fn nodes_to_search(&mut self, ledger: &Ledger, id: JobId, reach: Reach) -> (Vec<NodeId>, Option<JobId>) {
        let shape = self.backlog[id].ticket.shape;
        let mut nodes = self.backlog.shapes.free_nodes(shape, ledger, reach);
        let all = nodes.len();
        let Some(earlier) = self.backlog[id].kept_out.as_ref().filter(|_| all > SHORTLIST) else {
            return (nodes, None);
        };
        nodes.retain(|&node| {
            self.backlog.shapes.has_changed(shape, node, earlier.mark) || earlier.nodes.contains(&node)
        });
        let kept_for = (nodes.len() < all).then_some(earlier.by);
        (nodes, kept_for)
    }

    /// Only a job that is dropped in the end is held back, so none is forever.
    pub(super) fn may_hold(&self, id: JobId) -> bool {
        let waiting = &self.backlog[id];
        self.hold_back == HoldBack::ForExpectedArrivals
            && waiting.drop_at().is_some()
            && waiting.job.expected_duration.is_some()
    }

    /// Whether the job is held back because its room is worth more to others.
    pub(super) fn is_priced_out(&self, ledger: &Ledger, id: JobId, now: Time) -> bool {
        let waiting = &self.backlog[id];
        let prices = self.may_hold(id).then(|| self.backlog.markets.prices(ledger, &self.weights, &waiting.job, now));
        let price = prices.flatten().map(|prices| prices.time * (-ELASTICITY * prices.vacancy).exp());
        price.and_then(|price| self.weights.margin(waiting, price, now)).is_some_and(|margin| margin < 0.0)
    }

    pub(super) fn placer<'a>(
        &'a self,
        ledger: &Ledger,
        (id, job): (JobId, &'a Job),
        now: Time,
    ) -> Result<Placer<'a>, Blocker> {
        let prices = job.expected_duration.and_then(|_| self.backlog.markets.prices(ledger, &self.weights, job, now));
        let timing = prices.map(|prices| Timing { prices, active: self.weights.active, now, minutes: job.minutes() });
        Ok(Placer { seeker: self.seeker(ledger, (id, job), now)?, reservations: &self.reservations, timing, now })
    }

    pub(super) fn seeker<'a>(&self, ledger: &Ledger, job: (JobId, &'a Job), now: Time) -> Result<Seeker<'a>, Blocker> {
        Ok(Seeker {
            request: self.allowance(ledger, job)?,
            standing: self.reservations.get(job.0).map(|kept| kept.kind),
            precedes_head: self.reservations.precedes_head(&self.backlog, job.0),
            ..Seeker::new(job, now)
        })
    }
}

/// A job that is shorter than this is gone by the start.
fn gap_until(start: Option<Time>, now: Time) -> Duration {
    (start.unwrap_or_default() + Duration::from_nanos(1)).saturating_sub(now)
}

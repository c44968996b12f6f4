//! Evens out the members' loads, and leaves as many partitions as it can where they are.
//!
//! It settles how many partitions of each pool a member gets before it says which, so a share
//! that shrinks and grows again on the way moves nothing.
//!
//! With equal subscriptions, loads differ by at most one, and no fewer moves would get there.
//! Otherwise no member holds a partition that a subscriber with at least two fewer could take.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};

use ottla_records::PartitionId;

use super::Member;
use super::pool::Pool;

/// Load spreads by one pool in a pass, so a long chain of overlapping subscriptions could keep
/// the coordinator busy. Such a group stays a little uneven until its next assignment.
const MAX_PASSES: usize = 32;

/// One pool's division. A seat is a place in the pool's list of members.
struct Division<'a> {
    pool: &'a Pool,
    /// For each partition of the pool, in order, the seat that has had it so far.
    holders: Vec<Option<usize>>,
    /// For each seat, how many partitions it gets.
    shares: Vec<usize>,
}

pub fn assign(members: &[Member<'_>], pools: &[Pool], targets: &mut [Vec<PartitionId>]) {
    let mut divisions = Vec::from_iter(pools.iter().map(Division::new));
    let mut loads = keep_what_is_held(members, &mut divisions);
    // Pools with few members come first, while those members still have room.
    for division in &mut divisions {
        division.share_out_unheld(&mut loads);
    }
    for _ in 0..MAX_PASSES {
        let moves: usize = divisions.iter_mut().map(|division| division.level(&mut loads)).sum();
        if moves == 0 {
            break;
        }
    }
    for division in divisions {
        division.deal(targets);
    }
}

/// Starts each member off with what it has and may still have, and returns how much that is.
fn keep_what_is_held(members: &[Member<'_>], divisions: &mut [Division<'_>]) -> Vec<usize> {
    let mut places = Vec::new();
    for (index, division) in divisions.iter().enumerate() {
        let mut start = 0;
        for topic in &division.pool.topics {
            let end = start + topic.partitions as usize;
            places.push((topic.id.0.as_u128(), index, start..end));
            start = end;
        }
    }
    places.sort_unstable_by_key(|&(id, ..)| id);

    let mut loads = vec![0; members.len()];
    for (index, member) in members.iter().enumerate() {
        for (topic, held) in member.target.by_topic() {
            let place = places.binary_search_by_key(&topic.0.as_u128(), |&(id, ..)| id);
            let Ok((_, division, range)) = place.map(|at| places[at].clone()) else { continue };
            let Division { pool, holders, shares } = &mut divisions[division];
            let Ok(seat) = pool.members.binary_search(&index) else { continue };
            let holders = &mut holders[range];
            for partition in held {
                if let Some(holder @ None) = holders.get_mut(partition.index as usize) {
                    *holder = Some(seat);
                    shares[seat] += 1;
                    loads[index] += 1;
                }
            }
        }
    }
    loads
}

impl<'a> Division<'a> {
    fn new(pool: &'a Pool) -> Self {
        let partitions = pool.topics.iter().map(|topic| topic.partitions as usize).sum();
        Self { pool, holders: vec![None; partitions], shares: vec![0; pool.members.len()] }
    }

    fn share_out_unheld(&mut self, loads: &mut [usize]) {
        let mut lightest = BinaryHeap::from_iter(self.seats(loads).map(Reverse));
        for _ in self.shares.iter().sum()..self.holders.len() {
            let Reverse((load, seat)) = &mut *lightest.peek_mut().expect("a pool has members");
            *load += 1;
            loads[self.pool.members[*seat]] += 1;
            self.shares[*seat] += 1;
        }
    }

    /// Shifts shares from the heaviest to the lightest while that helps, and counts the moves.
    ///
    /// The two levels only close in on each other, so no seat both gives and takes, and it does
    /// not matter that its entry in the other heap goes stale.
    fn level(&mut self, loads: &mut [usize]) -> usize {
        let mut lightest = BinaryHeap::from_iter(self.seats(loads).map(Reverse));
        let mut heaviest =
            BinaryHeap::from_iter(self.seats(loads).filter(|&(_, seat)| self.shares[seat] > 0));
        let mut moves = 0;
        while let (Some(mut heavy), Some(mut light)) = (heaviest.peek_mut(), lightest.peek_mut()) {
            let ((most, giver), Reverse((least, taker))) = (*heavy, *light);
            if most <= least + 1 {
                break;
            }
            (*heavy, *light) = ((most - 1, giver), Reverse((least + 1, taker)));
            loads[self.pool.members[giver]] -= 1;
            loads[self.pool.members[taker]] += 1;
            self.shares[giver] -= 1;
            self.shares[taker] += 1;
            if self.shares[giver] == 0 {
                PeekMut::pop(heavy);
            }
            moves += 1;
        }
        moves
    }

    /// Fills each share with what its seat held, and then with what is left.
    fn deal(self, targets: &mut [Vec<PartitionId>]) {
        let Self { pool, holders, shares: mut room } = self;
        let mut left = Vec::new();
        let partitions = pool.topics.iter().flat_map(|topic| topic.partition_ids());
        for (partition, holder) in partitions.zip(holders) {
            match holder.filter(|&seat| room[seat] > 0) {
                Some(seat) => {
                    room[seat] -= 1;
                    targets[pool.members[seat]].push(partition);
                }
                None => left.push(partition),
            }
        }

        // In turns, so that one busy topic does not land on one member.
        let mut turns = VecDeque::from_iter((0..room.len()).filter(|&seat| room[seat] > 0));
        for partition in left {
            let seat = turns.pop_front().expect("the shares add up to the partitions");
            room[seat] -= 1;
            targets[pool.members[seat]].push(partition);
            if room[seat] > 0 {
                turns.push_back(seat);
            }
        }
    }

    /// Each seat, after its member's load.
    fn seats(&self, loads: &[usize]) -> impl Iterator<Item = (usize, usize)> {
        self.pool.members.iter().enumerate().map(|(seat, &member)| (loads[member], seat))
    }
}

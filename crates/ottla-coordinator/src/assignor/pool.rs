//! Topics that have the same subscribers. Most groups have one such pool, however many topics and
//! members they have, so the assignors never pay for each pair of a member and a topic.

use std::collections::BTreeMap;

use super::{Member, Topic};

pub struct Pool {
    pub topics: Vec<Topic>,
    /// Indexes of members, ascending. Never empty.
    pub members: Vec<usize>,
}

/// Each subscribed topic is in exactly one pool. Those with the fewest members come first.
pub fn pools(members: &[Member<'_>]) -> Vec<Pool> {
    let cohorts = cohorts(members);
    let mut cohorts_by_topic = BTreeMap::<Topic, Vec<usize>>::new();
    for (index, cohort) in cohorts.iter().enumerate() {
        for &topic in members[cohort[0]].topics {
            let subscribed = cohorts_by_topic.entry(topic).or_default();
            if subscribed.last() != Some(&index) {
                subscribed.push(index);
            }
        }
    }

    let mut topics_by_cohorts = BTreeMap::<Vec<usize>, Vec<Topic>>::new();
    for (topic, subscribed) in cohorts_by_topic {
        topics_by_cohorts.entry(subscribed).or_default().push(topic);
    }
    let mut pools = Vec::from_iter(topics_by_cohorts.into_iter().map(|(subscribed, topics)| {
        let mut members = Vec::from_iter(subscribed.iter().flat_map(|&c| &cohorts[c]).copied());
        members.sort_unstable();
        Pool { topics, members }
    }));
    pools.sort_by_key(|pool| (pool.members.len(), pool.topics[0]));
    pools
}

/// The members, grouped by equal subscriptions.
fn cohorts(members: &[Member<'_>]) -> Vec<Vec<usize>> {
    let mut cohorts = Vec::new();
    let mut by_address = BTreeMap::new();
    let mut by_content = BTreeMap::new();
    for (index, member) in members.iter().enumerate() {
        let address = (member.topics.as_ptr(), member.topics.len());
        let cohort = *by_address.entry(address).or_insert_with(|| {
            *by_content.entry(member.topics).or_insert_with(|| {
                cohorts.push(Vec::new());
                cohorts.len() - 1
            })
        });
        cohorts[cohort].push(index);
    }
    cohorts
}

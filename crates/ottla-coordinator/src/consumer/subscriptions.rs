//! Which topics the members of a consumer group want, by name or by regular expression.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ottla_metadata::Image;
use regex::bytes::{Regex, RegexBuilder};
use twox_hash::XxHash64;

use crate::groups::{Context, Count, GroupError, Tally, weigh};
use crate::record::{MemberMetadata, Record, ResolvedRegex};

/// Of a compiled expression, and of the states that it caches while it matches.
const MAX_REGEX_BYTES: usize = 256 << 10;

pub(super) type Names = BTreeSet<Arc<str>>;

#[derive(Default)]
pub(super) struct Subscriptions {
    /// Each different list of names is held once.
    lists: Tally<Arc<Names>>,
    patterns: Tally<Arc<str>>,
    resolved: BTreeMap<Arc<str>, Names>,
    compiled: BTreeMap<Arc<str>, Regex>,
    /// Over `lists` and `resolved`.
    topics: Tally<Arc<str>>,
    list_bytes: usize,
    /// False once the wanted topics, or what the metadata says of them, may have changed.
    pub is_fresh: bool,
}

impl Subscriptions {
    pub fn count(&mut self, member: &MemberMetadata, count: Count) {
        if self.lists.count(&member.topics, count) {
            count.adjust(&mut self.list_bytes, weigh_names(&member.topics));
            self.count_topics(&member.topics, count);
        }
        if member.regex.as_ref().is_some_and(|pattern| self.patterns.count(pattern, count)) {
            self.is_fresh = false;
        }
    }

    pub fn apply(&mut self, pattern: &Arc<str>, value: Option<&ResolvedRegex>) {
        if let Some(old) = self.resolved.remove(pattern) {
            self.count_topics(&old, Count::Out);
        }
        if let Some(new) = value {
            self.count_topics(&new.topics, Count::In);
            self.resolved.insert(pattern.clone(), new.topics.clone());
        }
    }

    fn count_topics(&mut self, topics: &Names, count: Count) {
        for topic in topics {
            self.is_fresh &= !self.topics.count(topic, count);
        }
    }

    /// The same metadata, with the copy of its list of topics that the other members hold.
    pub fn share(&self, metadata: &Arc<MemberMetadata>) -> Arc<MemberMetadata> {
        match self.lists.held(&metadata.topics) {
            Some(held) if !Arc::ptr_eq(held, &metadata.topics) => {
                Arc::new(MemberMetadata { topics: held.clone(), ..MemberMetadata::clone(metadata) })
            }
            _ => metadata.clone(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.list_bytes
    }

    /// The bytes that a list adds, or would add, if `members` of those that have it are left out.
    pub fn weight_beyond(&self, list: &Arc<Names>, members: usize) -> usize {
        if self.lists.of(list) > members { 0 } else { weigh_names(list) }
    }

    pub fn admit_pattern(&self, pattern: &str, limit: usize) -> Result<(), GroupError> {
        if self.patterns.of(pattern) > 0 {
            return Ok(());
        }
        compile(pattern)?;
        if self.patterns.keys().len() >= limit {
            return Err(GroupError::InvalidRegularExpression(format!(
                "the group's members use {limit} different ones already"
            )));
        }
        Ok(())
    }

    /// Each different list that comes with an expression gets its own copy of the matches.
    pub fn admit_beside_pattern(&self, list: &Arc<Names>, limit: usize) -> Result<(), GroupError> {
        if self.lists.of(list) == 0 && self.lists.keys().len() * self.topics.keys().len() > limit {
            return Err(GroupError::GroupMaxSizeReached(
                "the members' subscriptions differ too much",
            ));
        }
        Ok(())
    }

    pub fn topics(&self) -> impl Iterator<Item = &Arc<str>> {
        self.topics.keys()
    }

    pub fn resolved_patterns(&self) -> impl Iterator<Item = &Arc<str>> {
        self.resolved.keys()
    }

    /// A topic may come twice.
    pub fn topics_of<'a>(
        &'a self,
        member: &'a MemberMetadata,
    ) -> impl Iterator<Item = &'a Arc<str>> {
        member.topics.iter().chain(self.matches_of(member).into_iter().flatten())
    }

    pub fn wants(&self, member: &MemberMetadata, topic: &str) -> bool {
        member.topics.contains(topic) || self.matches_of(member).is_some_and(|m| m.contains(topic))
    }

    fn matches_of(&self, member: &MemberMetadata) -> Option<&Names> {
        self.resolved.get(member.regex.as_ref()?)
    }

    pub fn on_topics_changed(&mut self, changed: &Names) {
        let matters = |topic: &Arc<str>| {
            self.topics.of(topic) > 0
                || self.compiled.values().any(|regex| regex.is_match(topic.as_bytes()))
        };
        self.is_fresh = self.is_fresh && !changed.iter().any(matters);
    }

    /// The records that bring the expressions' matches up to date.
    pub fn resolve(&mut self, cx: &Context<'_, '_>) -> Vec<Record> {
        let record = |regex: &Arc<str>, value| Record::Regex {
            group: cx.group.clone(),
            regex: regex.clone(),
            value,
        };
        let unused = self.resolved.keys().filter(|&pattern| self.patterns.of(pattern) == 0);
        let mut records = Vec::from_iter(unused.map(|pattern| record(pattern, None)));
        self.compiled.retain(|pattern, _| self.patterns.of(pattern) > 0);
        for pattern in self.patterns.keys() {
            if !self.compiled.contains_key(pattern) {
                // One that another release accepted keeps the matches that it had.
                let Ok(regex) = compile(pattern) else { continue };
                self.compiled.insert(pattern.clone(), regex);
            }
            let (regex, image) = (&self.compiled[pattern], cx.step.image);
            let names = image.topics().map(|topic| &topic.name);
            let topics: Names =
                names.filter(|name| regex.is_match(name.as_bytes())).cloned().collect();
            if self.resolved.get(pattern) != Some(&topics) {
                let (version, resolved_at) = (image.version, cx.step.wall_clock);
                records.push(record(pattern, Some(ResolvedRegex { topics, version, resolved_at })));
            }
        }
        records
    }

    /// Changes whenever a wanted topic comes, goes or grows. 0 if none of them exists.
    pub fn metadata_hash(&self, image: &Image) -> i64 {
        let topics = self.topics().filter_map(|name| image.topic_named(name));
        let hashes =
            topics.map(|t| XxHash64::oneshot(t.partitions.len() as u64, t.id.0.as_bytes()));
        hashes.fold(0, u64::wrapping_add).cast_signed()
    }
}

fn weigh_names(names: &Names) -> usize {
    weigh(names.iter().map(|name| &**name))
}

/// An expression that must match a topic's whole name.
pub(crate) fn compile(pattern: &str) -> Result<Regex, GroupError> {
    // Topic names are ASCII, and Unicode would make each `\w` fill a fifth of the limit.
    let build = |pattern: &str| {
        RegexBuilder::new(pattern)
            .unicode(false)
            .size_limit(MAX_REGEX_BYTES)
            .dfa_size_limit(MAX_REGEX_BYTES)
            .build()
    };
    // It is tried alone first, since `a)|(b` would break out of the brackets.
    build(pattern).and_then(|_| build(&format!("^(?:{pattern})$"))).map_err(|error| {
        // The lines before the last repeat the expression.
        let message = error.to_string();
        let reason = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
        GroupError::InvalidRegularExpression(reason.into())
    })
}

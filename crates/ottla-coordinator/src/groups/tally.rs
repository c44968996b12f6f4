//! Counting how many members share something.

use std::borrow::Borrow;
use std::collections::BTreeMap;

/// A set that holds a key for as long as it was added more often than removed.
#[derive(Debug)]
pub(crate) struct Tally<K>(BTreeMap<K, usize>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Count {
    In,
    Out,
}

impl Count {
    pub fn adjust(self, total: &mut usize, by: usize) {
        match self {
            Self::In => *total += by,
            Self::Out => *total -= by,
        }
    }
}

impl<K: Ord + Clone> Tally<K> {
    /// Returns whether the key thereby came or went.
    pub fn count(&mut self, key: &K, count: Count) -> bool {
        match (self.0.get_mut(key), count) {
            (None, Count::In) => self.0.insert(key.clone(), 1).is_none(),
            (None, Count::Out) => unreachable!("only what was counted in is counted out"),
            (Some(1), Count::Out) => self.0.remove(key).is_some(),
            (Some(held), _) => {
                count.adjust(held, 1);
                false
            }
        }
    }

    pub fn of<Q: Ord + ?Sized>(&self, key: &Q) -> usize
    where
        K: Borrow<Q>,
    {
        self.0.get(key).copied().unwrap_or(0)
    }

    /// The copy of `key` that is held here.
    pub fn held(&self, key: &K) -> Option<&K> {
        self.0.get_key_value(key).map(|(held, _)| held)
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &K> {
        self.0.keys()
    }
}

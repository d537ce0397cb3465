//! A map that forgets its oldest entries, so that an endless log fits in memory.

use foldhash::HashMap;

use crate::wire::json::Digest;

/// It remembers at least the `KEPT` entries that were last added, and at most twice as many.
pub(super) struct BoundedMap<V, const KEPT: usize> {
    newer: HashMap<Digest, V>,
    older: HashMap<Digest, V>,
    pub has_forgotten: bool,
}

impl<V, const KEPT: usize> Default for BoundedMap<V, KEPT> {
    fn default() -> Self {
        Self { newer: HashMap::default(), older: HashMap::default(), has_forgotten: false }
    }
}

impl<V, const KEPT: usize> BoundedMap<V, KEPT> {
    pub(super) fn get(&self, id: Digest) -> Option<&V> {
        self.newer.get(&id).or_else(|| self.older.get(&id))
    }

    pub(super) fn entry(&mut self, id: Digest, new: impl FnOnce() -> V) -> &mut V {
        if self.newer.len() == KEPT && self.get(id).is_none() {
            self.has_forgotten |= !self.older.is_empty();
            self.older.clear();
            std::mem::swap(&mut self.newer, &mut self.older);
        }
        match self.older.get_mut(&id) {
            Some(old) => old,
            None => self.newer.entry(id).or_insert_with(new),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_oldest_entries_fade() {
        let mut map = BoundedMap::<u8, 2>::default();
        for (key, has_forgotten) in
            [(1, false), (2, false), (3, false), (4, false), (1, false), (5, true)]
        {
            assert_eq!(
                (*map.entry(Digest::of(key), || key), map.has_forgotten),
                (key, has_forgotten)
            );
        }
        assert_eq!(
            [1_u8, 2, 3, 4, 5].map(|key| map.get(Digest::of(key)).is_some()),
            [false, false, true, true, true]
        );
    }
}

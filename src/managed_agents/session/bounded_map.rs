//! A map that forgets its oldest entries, so that an endless log fits in memory.

use hashbrown::HashTable;

use crate::wire::json::Digest;

/// It remembers at least the `KEPT` entries that were last added, and at most twice as many.
pub(super) struct BoundedMap<V, const KEPT: usize> {
    newer: Generation<V>,
    older: Generation<V>,
    pub has_forgotten: bool,
}

/// The entries lie in the order of arrival: the recent ones, which are asked for, stay in the cache.
/// Only the table of their positions is touched at random, so it is as small as it can be.
struct Generation<V> {
    positions: HashTable<u32>,
    entries: Vec<(Digest, V)>,
}

impl<V> Generation<V> {
    fn position(&self, id: Digest) -> Option<usize> {
        let found =
            self.positions.find(id.bits(), |position| self.entries[*position as usize].0 == id);
        found.map(|position| *position as usize)
    }

    fn push(&mut self, id: Digest, value: V) -> usize {
        let Self { positions, entries } = self;
        let position = entries.len();
        positions.insert_unique(id.bits(), position as u32, |position| {
            entries[*position as usize].0.bits()
        });
        entries.push((id, value));
        position
    }
}

impl<V, const KEPT: usize> Default for BoundedMap<V, KEPT> {
    fn default() -> Self {
        let empty = || Generation { positions: HashTable::new(), entries: Vec::new() };
        Self { newer: empty(), older: empty(), has_forgotten: false }
    }
}

impl<V, const KEPT: usize> BoundedMap<V, KEPT> {
    pub(super) fn get(&self, id: Digest) -> Option<&V> {
        [&self.newer, &self.older]
            .into_iter()
            .find_map(|generation| Some(&generation.entries[generation.position(id)?].1))
    }

    pub(super) fn entry(&mut self, id: Digest, new: impl FnOnce() -> V) -> &mut V {
        if let Some(position) = self.older.position(id) {
            return &mut self.older.entries[position].1;
        }
        let position = self.newer.position(id).unwrap_or_else(|| {
            if self.newer.entries.len() == KEPT {
                self.forget_older();
            }
            self.newer.push(id, new())
        });
        &mut self.newer.entries[position].1
    }

    fn forget_older(&mut self) {
        self.has_forgotten |= !self.older.entries.is_empty();
        self.older.positions.clear();
        self.older.entries.clear();
        std::mem::swap(&mut self.newer, &mut self.older);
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

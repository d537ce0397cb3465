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
/// Only the table of their positions is touched at random.
struct Generation<V> {
    positions: HashTable<Position>,
    entries: Vec<(Digest, V)>,
}

/// With half of its id, so that neither a miss nor the table's growth has to read the entries.
struct Position {
    half_id: u32,
    index: u32,
}

/// The table takes its buckets from the low bits of a hash, and its tags from the high ones.
fn hash(half_id: u32) -> u64 {
    u64::from(half_id) << 32 | u64::from(half_id)
}

impl<V> Generation<V> {
    fn position(&self, id: Digest) -> Option<usize> {
        let half_id = id.bits() as u32;
        let is_it =
            |at: &Position| at.half_id == half_id && self.entries[at.index as usize].0 == id;
        self.positions.find(hash(half_id), is_it).map(|at| at.index as usize)
    }

    fn push(&mut self, id: Digest, value: V) -> usize {
        let (half_id, index) = (id.bits() as u32, self.entries.len());
        let position = Position { half_id, index: index as u32 };
        self.positions.insert_unique(hash(half_id), position, |at| hash(at.half_id));
        self.entries.push((id, value));
        index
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

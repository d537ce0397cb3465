//! A map that forgets its oldest entries, so that an endless log fits in memory.

use hashbrown::HashTable;

use crate::wire::json::Digest;

/// It remembers at least the `KEPT` entries that were last added, and at most twice as many.
///
/// The entries lie in the order of arrival: the recent ones, which are asked for, stay in the cache.
/// Only the table of their positions is touched at random.
pub(super) struct BoundedMap<V, const KEPT: usize> {
    positions: HashTable<Position>,
    entries: Vec<(Digest, V)>,
    pub has_forgotten: bool,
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

impl<V, const KEPT: usize> Default for BoundedMap<V, KEPT> {
    fn default() -> Self {
        Self { positions: HashTable::new(), entries: Vec::new(), has_forgotten: false }
    }
}

impl<V, const KEPT: usize> BoundedMap<V, KEPT> {
    #[inline]
    pub(super) fn get(&self, id: Digest) -> Option<&V> {
        Some(&self.entries[self.position(id)?].1)
    }

    #[inline]
    pub(super) fn entry(&mut self, id: Digest, new: impl FnOnce() -> V) -> &mut V {
        let index = self.position(id).unwrap_or_else(|| {
            if self.entries.len() == 2 * KEPT {
                self.forget_older_half();
            }
            self.entries.push((id, new()));
            self.place(self.entries.len() - 1)
        });
        &mut self.entries[index].1
    }

    #[inline]
    fn position(&self, id: Digest) -> Option<usize> {
        let half_id = id.bits() as u32;
        let is_it =
            |at: &Position| at.half_id == half_id && self.entries[at.index as usize].0 == id;
        self.positions.find(hash(half_id), is_it).map(|at| at.index as usize)
    }

    /// Enters the entry at `index` in the table, and returns that.
    #[inline]
    fn place(&mut self, index: usize) -> usize {
        let half_id = self.entries[index].0.bits() as u32;
        let position = Position { half_id, index: index as u32 };
        self.positions.insert_unique(hash(half_id), position, |at| hash(at.half_id));
        index
    }

    #[cold]
    fn forget_older_half(&mut self) {
        self.has_forgotten = true;
        self.entries.drain(..KEPT);
        self.positions.clear();
        for index in 0..KEPT {
            self.place(index);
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

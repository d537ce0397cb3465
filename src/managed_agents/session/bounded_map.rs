//! A map that forgets its oldest entries, so that an endless log fits in memory.

use foldhash::HashMap;

use crate::wire::json::Digest;

/// It remembers at least the `KEPT` entries that were last added, and at most twice as many.
pub(super) struct BoundedMap<V, const KEPT: usize> {
    newer: Generation<V>,
    older: Generation<V>,
    pub has_forgotten: bool,
}

/// The values lie in the order of arrival: the recent ones, which are asked for, stay in the cache.
struct Generation<V> {
    positions: HashMap<Digest, usize>,
    values: Vec<V>,
}

impl<V, const KEPT: usize> Default for BoundedMap<V, KEPT> {
    fn default() -> Self {
        let empty = || Generation { positions: HashMap::default(), values: Vec::new() };
        Self { newer: empty(), older: empty(), has_forgotten: false }
    }
}

impl<V, const KEPT: usize> BoundedMap<V, KEPT> {
    pub(super) fn get(&self, id: Digest) -> Option<&V> {
        [&self.newer, &self.older]
            .into_iter()
            .find_map(|own| own.values.get(*own.positions.get(&id)?))
    }

    pub(super) fn entry(&mut self, id: Digest, new: impl FnOnce() -> V) -> &mut V {
        if self.newer.values.len() == KEPT && self.get(id).is_none() {
            self.has_forgotten |= !self.older.values.is_empty();
            self.older.positions.clear();
            self.older.values.clear();
            std::mem::swap(&mut self.newer, &mut self.older);
        }
        if let Some(position) = self.older.positions.get(&id) {
            return &mut self.older.values[*position];
        }
        let Generation { positions, values } = &mut self.newer;
        let position = *positions.entry(id).or_insert_with(|| {
            values.push(new());
            values.len() - 1
        });
        &mut values[position]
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

//! Ids that look like the real ones, and follow from a seed.

pub(super) struct Ids(fastrand::Rng);

impl Ids {
    pub(super) fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub(super) fn uuid(&mut self) -> String {
        uuid::Builder::from_random_bytes(self.0.u128(..).to_le_bytes()).into_uuid().to_string()
    }

    /// Such as `msg_01` and 22 more characters.
    pub(super) fn tagged(&mut self, prefix: &str, length: usize) -> String {
        prefix.chars().chain((0..length).map(|_| self.0.alphanumeric())).collect()
    }
}

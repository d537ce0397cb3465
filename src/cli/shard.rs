//! `--shard I/N`

use std::str::FromStr;

#[derive(Clone, clap::Args)]
pub(super) struct Sharding {
    /// Take only the Ith of N equal parts, counting from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

#[derive(Clone, Copy)]
struct Shard {
    index: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let shard = text.split_once('/').and_then(|(index, count)| {
            Some(Self { index: index.parse().ok()?, count: count.parse().ok()? })
        });
        shard
            .filter(|shard| (1..=shard.count).contains(&shard.index))
            .ok_or("expected I/N with I from 1 to N, such as 2/4")
    }
}

impl Sharding {
    /// Deals the items out like cards. They are in a stable order, so every machine deals alike.
    pub(super) fn select<T>(&self, items: Vec<T>) -> Result<Vec<T>, String> {
        let Some(Shard { index, count }) = self.shard else { return Ok(items) };
        match items.len() {
            all if all < index => {
                Err(format!("shard {index}/{count} is empty: there are only {all} to share out"))
            }
            _ => Ok(items.into_iter().skip(index - 1).step_by(count).collect()),
        }
    }
}

//! `turnspec record`: stands between a host and its agent, and changes nothing.

pub(crate) mod pipes;
pub(crate) mod proxy;

const NOTE: &str = "Recorded by `turnspec record`.";

//! Scripts: what the model and the user do. Nothing here reads a file.

pub(crate) mod agent_step;
pub(crate) mod generate;
pub(crate) mod model_step;
pub(crate) mod placeholder;
pub(crate) mod replay;
pub(crate) mod replies;
pub(crate) mod scenario;
pub(crate) mod step;

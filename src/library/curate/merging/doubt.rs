//! A doubt ends one merge, and leaves it to a person. Any other error ends the whole plan.

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Doubt(pub String);

impl Doubt {
    pub fn from_error(error: anyhow::Error) -> Self {
        Self(format!("{error:#}"))
    }
}

pub fn doubt<T>(reason: impl Into<String>) -> anyhow::Result<T> {
    Err(Doubt(reason.into()).into())
}

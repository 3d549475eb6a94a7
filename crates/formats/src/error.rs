//! Why a file could not be read. Messages leave out the file's name, which the caller adds.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("not a profile or trace in a format that proftrace reads{0}")]
    Foreign(&'static str),
    /// The format was recognized, but too little of the file is sound to give any result.
    #[error("{0}")]
    Malformed(String),
    /// The file goes past one of the limits in `docs/formats/README.md`.
    #[error("{0}")]
    Limit(String),
}

impl Error {
    pub(crate) fn malformed(message: impl Into<String>) -> Self {
        Self::Malformed(message.into())
    }
}

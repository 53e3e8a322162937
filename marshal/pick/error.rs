//! The errors of `pick`.

/// Invalid input, for which nothing is decided.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Two jobs have this id.
    #[error("two jobs have the id `{0}`")]
    DuplicateJob(String),
    /// The ranking left out a job, repeated one, or named one that does not exist.
    #[error("the ranking must hold each job exactly once")]
    BadRanking,
    /// A job names one resource twice, with different units or amounts.
    #[error("job `{job}` needs `{resource}` twice, with different units or amounts")]
    #[non_exhaustive]
    ConflictingNeeds {
        /// The job's id.
        job: String,
        /// The resource's name.
        resource: String,
    },
    /// A job asks for no units of a resource.
    #[error("job `{job}` needs zero units of `{resource}`")]
    #[non_exhaustive]
    ZeroUnits {
        /// The job's id.
        job: String,
        /// The resource's name.
        resource: String,
    },
    /// The aging interval is not above zero.
    #[error("the aging interval must be above zero")]
    EmptyInterval,
}

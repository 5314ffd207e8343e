//! The crate's one error type.
//!
//! Messages spell a position in the input table as `row 2` or `column 3`, and use those words with
//! a number for nothing else: the Python package replaces them with the table's own names.

/// The result of any fallible call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call gave no answer. Positions count from 0.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument has a value or shape that the call cannot use.
    #[error("invalid {name}: {reason}")]
    InvalidArgument {
        /// The argument.
        name: &'static str,
        /// What is wrong with it, and what would be right.
        reason: String,
    },
    /// A cell of the table cannot be used: it is missing, infinite or outside the metric's domain.
    #[error("row {row}, column {column} is {value}: {reason}")]
    InvalidCell {
        /// The cell's row.
        row: usize,
        /// The cell's column.
        column: usize,
        /// What it holds.
        value: f64,
        /// The cause and the way out.
        reason: &'static str,
    },
    /// A whole row cannot be used, such as a constant one under correlation.
    #[error("row {row} {reason}")]
    InvalidRow {
        /// The row.
        row: usize,
        /// The cause and the way out.
        reason: &'static str,
    },
    /// A whole column cannot be used, such as a constant one that would be divided by its variance.
    #[error("column {column} {reason}")]
    InvalidColumn {
        /// The column.
        column: usize,
        /// The cause and the way out.
        reason: &'static str,
    },
    /// The distance between two rows cannot be used.
    #[error("the distance between row {first} and row {second} is {value}: {reason}")]
    InvalidDistance {
        /// One row of the pair.
        first: usize,
        /// The other.
        second: usize,
        /// Their distance.
        value: f64,
        /// The cause and the way out.
        reason: &'static str,
    },
    /// A linkage matrix does not describe a tree.
    #[error("invalid linkage matrix: merge {merge} {reason}")]
    InvalidTree {
        /// The row of the linkage matrix.
        merge: usize,
        /// What is wrong with it.
        reason: String,
    },
    /// The job needs more memory than the process can have.
    #[error("{what} needs {}, {}; {advice}", size(*needed), shortage(*available))]
    OutOfMemory {
        /// What the memory was for.
        what: &'static str,
        /// The bytes asked for.
        needed: u128,
        /// The bytes free, unless the allocator refused for a limit of its own.
        available: Option<u64>,
        /// What would fit.
        advice: String,
    },
    /// [`Control::cancel`](crate::Control::cancel) was called.
    #[error("the job was cancelled")]
    Cancelled,
}

impl Error {
    pub(crate) fn argument(name: &'static str, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self::InvalidArgument { name, reason }
    }

    /// Replaces the advice of an out-of-memory error by what the caller knows would fit.
    pub(crate) fn advising(mut self, what_fits: impl FnOnce(Option<u64>) -> String) -> Self {
        if let Self::OutOfMemory { available, advice, .. } = &mut self {
            *advice = what_fits(*available);
        }
        self
    }
}

fn size(bytes: u128) -> String {
    match bytes as f64 / f64::from(1 << 20) {
        mebibytes if mebibytes < 1024.0 => format!("{mebibytes:.1} MiB"),
        mebibytes => format!("{:.1} GiB", mebibytes / 1024.0),
    }
}

fn shortage(available: Option<u64>) -> String {
    available.map_or("which the system refused".into(), |bytes| {
        format!("but only {} is free", size(bytes.into()))
    })
}

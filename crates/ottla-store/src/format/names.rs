//! The files of a store's directory.

use std::path::{Path, PathBuf};

use super::FileId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    /// Rounds.
    Data(FileId),
    /// Where the runs of one data file are.
    Index(FileId),
    /// Which of the data files from the first to the last hold which offsets.
    Catalog(FileId, FileId),
    /// The logs' state, from which the files after this one are replayed.
    Checkpoint(FileId),
}

impl Name {
    pub fn path(self, directory: &Path) -> PathBuf {
        directory.join(match self {
            Self::Data(file) => format!("{:010}.data", file.0),
            Self::Index(file) => format!("{:010}.index", file.0),
            Self::Catalog(first, last) => format!("{:010}-{:010}.catalog", first.0, last.0),
            Self::Checkpoint(file) => format!("{:010}.checkpoint", file.0),
        })
    }

    pub fn parse(name: &str) -> Option<Self> {
        let file = |number: &str| number.parse().ok().filter(|_| number.len() == 10).map(FileId);
        match name.split_once('.')? {
            (number, "data") => file(number).map(Self::Data),
            (number, "index") => file(number).map(Self::Index),
            (number, "checkpoint") => file(number).map(Self::Checkpoint),
            (range, "catalog") => {
                let (first, last) = range.split_once('-')?;
                Some(Self::Catalog(file(first)?, file(last)?))
            }
            _ => None,
        }
    }
}

//! The list of data files, by which a missing one is told from one that never was.

use std::collections::BTreeMap;
use std::path::Path;

use ottla_platform::Disk;
use ottla_platform::document::{self, Document};
use serde::{Deserialize, Serialize};

use super::FileId;
use super::round::Link;
use crate::StoreError;

/// Nothing else can stand in for the manifest, so it is kept twice.
const COPIES: [&str; 2] = ["manifest", "manifest.copy"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    revision: u64,
    /// The highest number that a data file has had.
    pub last_file: FileId,
    pub files: BTreeMap<FileId, Listed>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Listed {
    /// In every round header of the file, so that neither stale blocks nor a record that is
    /// shaped like a header can pass for one.
    pub salt: u64,
    pub seal: Option<Seal>,
}

/// A sealed file is synced and never written again.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Seal {
    pub size: u64,
    pub last_round: Link,
}

impl Document for Manifest {
    const MAGIC: [u8; 8] = *b"OTTLAMAN";
    const VERSION: u32 = 1;
}

impl Manifest {
    pub fn path(directory: &Path) -> std::path::PathBuf {
        directory.join(COPIES[0])
    }

    /// The newer of the copies that can be read.
    pub fn read(disk: &dyn Disk, directory: &Path) -> Result<Option<Self>, StoreError> {
        match COPIES.map(|name| document::read::<Self>(disk, &directory.join(name))) {
            [Ok(one), Ok(other)] => Ok(one.into_iter().chain(other).max_by_key(|m| m.revision)),
            [Ok(Some(manifest)), Err(error @ document::DocumentError::Damaged { .. })]
            | [Err(error @ document::DocumentError::Damaged { .. }), Ok(Some(manifest))] => {
                tracing::warn!("{error}; using its copy");
                Ok(Some(manifest))
            }
            [Err(error), _] | [_, Err(error)] => Err(error.into()),
        }
    }

    /// Nothing may rely on a change before this returns, as either copy may be the one read.
    pub fn write(&mut self, disk: &dyn Disk, directory: &Path) -> Result<(), StoreError> {
        self.revision += 1;
        for name in COPIES {
            document::write(disk, &directory.join(name), self)?;
        }
        Ok(())
    }

    /// The last round before `file`, whose predecessors are all sealed.
    pub fn link_before(&self, file: FileId) -> Link {
        let seal = self.files.range(..file).next_back().and_then(|(_, listed)| listed.seal);
        seal.map(|seal| seal.last_round).unwrap_or_default()
    }
}

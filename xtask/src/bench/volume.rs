//! Where the benchmark keeps its data.

use std::path::Path;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::machine;
use crate::image::Image;
use crate::workspace;

const LARGEST_IMAGE: u64 = 64 << 30;

/// A directory that goes on drop, with the file system that we made for it, if any.
pub struct Volume {
    image: Option<Image>,
    directory: TempDir,
}

impl Volume {
    pub fn new(parent: Option<&Path>, journalled: bool) -> Result<Self> {
        let directory = match parent {
            Some(parent) => TempDir::with_prefix_in("bench-", parent)
                .with_context(|| format!("making a directory in {}", parent.display()))?,
            None => workspace::scratch("bench")?,
        };
        let image = journalled.then(|| mount_journalled(directory.path())).transpose()?;
        Ok(Self { image, directory })
    }

    pub fn path(&self) -> &Path {
        self.image.as_ref().map_or(self.directory.path(), Image::path)
    }
}

fn mount_journalled(directory: &Path) -> Result<Image> {
    Image::new(directory, LARGEST_IMAGE.min(machine::free_space(directory)? / 4 * 3))
}

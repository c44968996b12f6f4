//! One simulated directory: the names that a reader sees, and those that a power cut would leave.

use std::collections::BTreeMap;

use rand::Rng;
use rand::rngs::SmallRng;

pub type Inode = u64;

/// One atomic change. A rename has both parts.
pub struct Change {
    pub unlink: Option<String>,
    pub link: Option<(String, Inode)>,
}

impl Change {
    fn apply(&self, names: &mut BTreeMap<String, Inode>) {
        if let Some(name) = &self.unlink {
            names.remove(name);
        }
        names.extend(self.link.clone());
    }
}

#[derive(Default)]
pub struct Names {
    pub visible: BTreeMap<String, Inode>,
    stable: BTreeMap<String, Inode>,
    unsynced: Vec<Change>,
}

impl Names {
    pub fn change(&mut self, change: Change) {
        change.apply(&mut self.visible);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.stable));
    }

    /// Any of the changes since the last sync may be lost, whatever their order.
    pub fn lose_power(&mut self, random: &mut SmallRng) {
        self.unsynced.retain(|_| random.random());
        self.sync();
        self.visible = self.stable.clone();
    }
}

//! Opening a store, however it was left.
//!
//! It replays the files after the checkpoint, drops a torn tail, syncs and seals what it keeps,
//! and begins a new file. It can itself be cut short at any point, and run again.

mod logs;
mod scan;

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use ottla_platform::{Access, Platform, document};

use self::logs::Rebuild;
use self::scan::Scanner;
use crate::error::At;
use crate::files::Files;
use crate::format::FileId;
use crate::format::manifest::{Manifest, Seal};
use crate::format::names::Name;
use crate::format::round::{Link, Round};
use crate::format::run::{Run, Trust};
use crate::index::{self, Index};
use crate::keep::Checkpoints;
use crate::shared::Logs;
use crate::write::ActiveFile;
use crate::{Log, Options, Recover, StoreError};

pub struct Recovered<O> {
    pub manifest: Manifest,
    pub index: Index,
    pub checkpoints: Checkpoints,
    pub active: ActiveFile,
    pub registry: Logs,
    pub logs: Vec<Arc<Log<O>>>,
}

/// An unsealed file, as far as it is kept.
struct Kept {
    id: FileId,
    scanner: Scanner,
    runs: Vec<Run>,
}

pub fn recover<O: Recover>(
    platform: &Platform,
    options: &Options,
    files: &Files,
) -> Result<Recovered<O>, StoreError> {
    let mut manifest = read_manifest(options, files)?;
    let names = take_stock(files, &manifest)?;
    let mut rebuild = Rebuild::<O>::from_checkpoints(files, &names)?;
    let unsealed = replay(files, &manifest, &mut rebuild)?;
    for (&id, listed) in &manifest.files {
        if listed.seal.is_some() && !names.contains(&Name::Index(id)) {
            rebuild_index(files, &manifest, id)?;
        }
    }

    let mut emptied = Vec::new();
    for Kept { id, scanner, mut runs } in unsealed {
        files.settle(id, &*scanner.file, scanner.position)?;
        if scanner.position == 0 {
            manifest.files.remove(&id);
            emptied.push(id);
        } else {
            let seal = Seal { size: scanner.position, last_round: scanner.last_round };
            manifest.files.entry(id).and_modify(|listed| listed.seal = Some(seal));
            index::write_index(files, id, &mut runs)?;
        }
    }
    let index = Index::new(&manifest, &names);
    let active = ActiveFile::create(platform, options, files, &mut manifest)?;
    manifest.write(&*files.disk, &files.directory)?;

    let shelved: BTreeSet<_> = index.shelves().iter().map(|shelf| shelf.name()).collect();
    let retired = names.difference(&shelved).filter(|name| matches!(name, Name::Catalog(..)));
    retired
        .copied()
        .chain(emptied.into_iter().map(Name::Data))
        .try_for_each(|name| files.remove(name))?;

    let logs = rebuild.take_logs();
    let registry = Logs {
        last_id: rebuild.last_log,
        written: logs.iter().map(|log| (log.id, log.clone() as Arc<Log>)).collect(),
        deleted_since_checkpoint: rebuild.deleted,
    };
    Ok(Recovered { manifest, index, checkpoints: rebuild.checkpoints, active, registry, logs })
}

/// Writes a sealed file's index again, from the file itself.
pub fn rebuild_index(files: &Files, manifest: &Manifest, id: FileId) -> Result<(), StoreError> {
    let mut scanner = Scanner::open(files, id, manifest.files[&id], manifest.link_before(id))?;
    let mut runs = Vec::new();
    while !scanner.is_at_end() {
        let round = scanner.peek()?.ok_or_else(|| scanner.lost())?;
        runs.extend(round.runs());
        scanner.accept(&round);
    }
    index::write_index(files, id, &mut runs)
}

fn read_manifest(options: &Options, files: &Files) -> Result<Manifest, StoreError> {
    let directory = &files.directory;
    match Manifest::read(&*files.disk, directory)? {
        Some(manifest) => Ok(manifest),
        None if options.create => {
            files.disk.create_directory(directory).at(directory)?;
            Ok(Manifest::default())
        }
        None => Err(StoreError::Missing { path: Manifest::path(directory) }),
    }
}

/// Checks the directory against the manifest, and clears away what a crash left half made.
fn take_stock(files: &Files, manifest: &Manifest) -> Result<BTreeSet<Name>, StoreError> {
    // A killed process may have left names that are not on stable storage yet.
    files.disk.sync_directory(&files.directory).at(&files.directory)?;
    let mut names = BTreeSet::new();
    for name in files.disk.list(&files.directory).at(&files.directory)? {
        if name.ends_with(document::UNFINISHED) {
            let path = files.directory.join(name);
            files.disk.remove(&path).at(&path)?;
        } else {
            names.extend(Name::parse(&name));
        }
    }
    if let Some(id) = manifest.files.keys().find(|id| !names.contains(&Name::Data(**id))) {
        return Err(StoreError::Missing { path: files.path(Name::Data(*id)) });
    }
    for &name in &names {
        let Name::Data(id) = name else { continue };
        let path = files.path(name);
        let size = files.open_data(id, Access::Buffered)?.size().at(&path)?;
        match manifest.files.get(&id).map(|listed| listed.seal) {
            // A file is listed before its first round, and emptied before it is unlisted.
            None if size > 0 => return Err(StoreError::Unlisted { path }),
            None => files.remove(name)?,
            Some(Some(seal)) if size < seal.size => {
                tracing::error!(
                    "{} is cut short; what it lacks will not be served",
                    path.display()
                );
            }
            Some(_) => {}
        }
    }
    Ok(names)
}

fn replay<O: Recover>(
    files: &Files,
    manifest: &Manifest,
    rebuild: &mut Rebuild<O>,
) -> Result<Vec<Kept>, StoreError> {
    let after = |file| manifest.files.range((Bound::Excluded(file), Bound::Unbounded));
    // Sealed files, and all that a checkpoint describes, were synced. So was what a later header
    // vouches for.
    let known = rebuild.synced_round;
    let was_synced = |number: u64, id: FileId, scanner: &mut Scanner| {
        let mut synced = number <= known || scanner.vouches_for(number)?;
        for (later, listed) in after(id) {
            synced = synced
                || Scanner::open(files, *later, *listed, Link::default())?.vouches_for(number)?;
        }
        Ok::<_, StoreError>(synced)
    };

    let mut last_round = manifest.link_before(FileId(rebuild.covered().0 + 1));
    let mut unsealed = Vec::new();
    for (&id, &listed) in after(rebuild.covered()) {
        let mut scanner = Scanner::open(files, id, listed, last_round)?;
        let mut runs = Vec::new();
        while let Some(round) = scanner.peek()? {
            let is_intact = is_intact(&round, &mut scanner)?;
            if !is_intact && listed.seal.is_none() && !was_synced(round.number(), id, &mut scanner)?
            {
                tracing::warn!(
                    "dropping a torn write at byte {} of {}",
                    round.position,
                    scanner.path.display()
                );
                break;
            }
            let trust = if is_intact { Trust::Intact } else { Trust::Unverified };
            rebuild.replay(&round, &mut scanner, trust)?;
            runs.extend(round.runs());
            scanner.accept(&round);
        }
        last_round = scanner.last_round;
        match listed.seal {
            Some(_) if !scanner.is_at_end() => return Err(scanner.lost()),
            Some(_) => {}
            None => unsealed.push(Kept { id, scanner, runs }),
        }
    }
    // The next round would follow the last one kept, or else begin the file after that.
    let reached = unsealed.iter().rposition(|kept| kept.scanner.position > 0).unwrap_or(0);
    if let [Kept { id, scanner, .. }, later @ ..] = &mut unsealed[reached..]
        && was_synced(last_round.number + 1, *id, scanner)?
    {
        if let Some(next) = later.first_mut()
            && next.scanner.starts_without_header()?
        {
            return Err(next.scanner.lost());
        }
        return Err(scanner.lost());
    }
    Ok(unsealed)
}

fn is_intact(round: &Round, scanner: &mut Scanner) -> Result<bool, StoreError> {
    for run in round.runs() {
        let bytes = scanner.bytes(run.bytes().start, run.length as usize)?;
        if run.batches(bytes, Trust::Unverified).any(|batch| batch.is_err()) {
            return Ok(false);
        }
    }
    Ok(true)
}

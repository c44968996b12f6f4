//! Ottla's controller, on a Raft log.

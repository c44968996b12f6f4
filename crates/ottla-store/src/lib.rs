//! Partition logs that share one log on disk.

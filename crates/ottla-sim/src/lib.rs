//! Whole Ottla nodes under simulated time, network and disks.

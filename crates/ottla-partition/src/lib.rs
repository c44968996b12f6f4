//! One replica of a partition: its state, log and waiters.

mod epochs;
mod producers;

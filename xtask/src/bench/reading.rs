//! The figures of rows that are not a produce load of the generator.

use super::targets::Bound;

/// One figure of one broker.
pub struct Reading {
    pub row: &'static str,
    pub what: &'static str,
    pub value: f64,
    pub target: Option<Target>,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// On Ottla's figure itself.
    Own(Bound),
    /// On Ottla's figure divided by Kafka's, which goes by this name.
    Ratio(&'static str, Bound),
}

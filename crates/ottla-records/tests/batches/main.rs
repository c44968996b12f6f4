//! Record batches, through the crate's public interface.

mod codecs;
mod properties;
mod reading;
mod support;
mod validation;

//! Ottla's metadata records and the image that they build.

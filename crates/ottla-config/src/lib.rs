//! Kafka's settings, as Ottla reads them.

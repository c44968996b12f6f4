//! Apache Kafka's protocol, served by one binary that syncs before it acknowledges.

//! A Kafka client.

//! Kafka's wire protocol: framing, bounded decoding and spliced encoding.

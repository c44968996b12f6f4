//! An Ottla node: listeners, request handlers and their wiring.

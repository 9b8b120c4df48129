//! The load generator, a scripted LLM and the fault runs.

//! The fair queue, its workers and the LLM providers.

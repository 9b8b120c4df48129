//! The agent's side: baseline, diff, checks and one adapter per agent.

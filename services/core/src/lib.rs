//! The goal state machine: no I/O, no clock, no async.

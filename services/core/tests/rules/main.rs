//! The state machine's rules, on a clock that the tests turn.

mod judging;
mod limits;
mod loops;
mod script;
mod simulator;
mod stored;
mod table;
mod texts;

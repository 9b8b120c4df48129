//! A private Postgres and NATS on loopback.

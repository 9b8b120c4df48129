//! Postgres: migrations, batch commits, leases and queries.

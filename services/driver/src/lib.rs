//! Partition workers: the only writers of a session.

//! NATS: subjects, requests and trace propagation.

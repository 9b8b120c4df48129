//! Reads evidence: digests, tamper findings and the verifier's request.

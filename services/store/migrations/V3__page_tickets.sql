-- Single-use tickets that sign a browser in. `sealed` is a token, encrypted under the ticket, which is not kept.
CREATE TABLE page_tickets (
    hash uuid PRIMARY KEY,
    issuer uuid NOT NULL,
    sealed bytea NOT NULL,
    expires_at timestamptz NOT NULL
);
CREATE INDEX page_tickets_issued ON page_tickets (issuer, expires_at);
CREATE INDEX page_tickets_due ON page_tickets (expires_at);

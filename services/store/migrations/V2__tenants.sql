-- Rises whenever gateways must read the tenant and its tokens again.
CREATE SEQUENCE tenant_versions;
ALTER TABLE tenants ADD version bigint NOT NULL DEFAULT nextval('tenant_versions');
CREATE INDEX tenants_deleted ON tenants (deleted_at) WHERE deleted_at IS NOT NULL;

CREATE TABLE tokens (
    hash uuid PRIMARY KEY,
    tenant text NOT NULL REFERENCES tenants,
    id text NOT NULL,
    role text NOT NULL,
    session text,
    name text,
    -- The token that minted this one, which it never outlives.
    minter uuid REFERENCES tokens ON DELETE CASCADE,
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    UNIQUE (tenant, id)
);
CREATE INDEX tokens_minted ON tokens (minter) WHERE minter IS NOT NULL;
CREATE INDEX tokens_expiring ON tokens (expires_at) WHERE expires_at IS NOT NULL;

-- What gateways must drop from their caches: one token, or all that is older than a version of a tenant.
CREATE TABLE access_changes (
    at timestamptz NOT NULL DEFAULT clock_timestamp(),
    tenant text NOT NULL,
    version bigint,
    token uuid
);
CREATE INDEX access_changes_at ON access_changes (at);

-- First answers to requests with an Idempotency-Key that concern no single session.
CREATE TABLE tenant_replies (
    request uuid PRIMARY KEY,
    tenant text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    reply text
);

-- Goals whose evidence waits to expire. This queue spares retention a scan of all evidence.
CREATE TABLE ended_goals (
    tenant text NOT NULL,
    ended_at timestamptz NOT NULL DEFAULT now(),
    key uuid NOT NULL,
    last_seq bigint NOT NULL
);
CREATE INDEX ended_goals_due ON ended_goals (tenant, ended_at);

CREATE FUNCTION note_ended_goal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ended_goals (tenant, key, last_seq)
    VALUES (new.tenant, new.key, CASE WHEN new.phase IN ('completed', 'cleared') THEN new.log_seq ELSE old.log_seq END);
    RETURN NULL;
END $$;
CREATE TRIGGER goal_ended AFTER UPDATE OF phase ON sessions FOR EACH ROW
WHEN (old.phase IN ('active', 'paused', 'blocked')
      AND (new.phase IN ('completed', 'cleared') OR new.goal_created_at <> old.goal_created_at))
EXECUTE FUNCTION note_ended_goal();

-- With the code at hand, goals are counted and filtered without a visit to their rows.
DROP INDEX sessions_listed;
CREATE INDEX sessions_listed ON sessions (tenant, phase, goal_created_at, key) INCLUDE (code);

-- Webhooks are claimed tenant by tenant.
DROP INDEX webhooks_due;
CREATE INDEX webhooks_due ON webhooks (tenant, due_at);

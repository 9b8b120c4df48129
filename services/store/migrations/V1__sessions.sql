-- Instants that the state machine sets are milliseconds since 1970. Those that Postgres sets are timestamps.

CREATE TABLE tenants (
    id text PRIMARY KEY,
    settings jsonb NOT NULL DEFAULT '{}',
    created_at timestamptz NOT NULL DEFAULT now(),
    deleted_at timestamptz
);

-- The truth. One row holds the entries that one commit added to one session, as a JSON array.
-- JSON is kept as text, because jsonb refuses \u0000.
CREATE TABLE log (
    key uuid,
    last_seq bigint,
    at bigint NOT NULL,
    format smallint NOT NULL DEFAULT 1,
    entries text NOT NULL,
    PRIMARY KEY (key, last_seq)
) WITH (toast_tuple_target = 8160);

-- A fold of the log. The columns that change on every input are in no index, so that those updates stay on their page.
CREATE TABLE sessions (
    key uuid PRIMARY KEY,
    log_seq bigint NOT NULL,
    command_seq bigint NOT NULL,
    updated_at bigint NOT NULL,
    goal_created_at bigint,
    wake_at bigint,
    format smallint NOT NULL DEFAULT 1,
    verifying boolean NOT NULL,
    in_progress boolean NOT NULL,
    has_loops boolean NOT NULL,
    tenant text NOT NULL,
    session text NOT NULL,
    phase text,
    code text,
    search text,
    -- Hashes of event ids and request keys, 16 bytes each, until there are enough for a row of `seen`.
    recent_ids bytea NOT NULL,
    state text NOT NULL
) WITH (fillfactor = 70, toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX sessions_listed ON sessions (tenant, phase, goal_created_at, key);
CREATE INDEX sessions_looping ON sessions (tenant, key) WHERE has_loops;
CREATE INDEX sessions_due ON sessions (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX sessions_armed ON sessions (key) WHERE phase = 'active' AND code IS NULL;

CREATE TABLE seen (
    key uuid,
    log_seq bigint,
    ids bytea NOT NULL,
    PRIMARY KEY (key, log_seq)
);

-- One tool call or one turn, under the `seq` of the log entry that recorded it. A large one is in `blobs`.
CREATE TABLE evidence (
    key uuid,
    seq bigint,
    created_at timestamptz NOT NULL DEFAULT now(),
    is_call boolean NOT NULL,
    blob uuid,
    body bytea,
    PRIMARY KEY (key, seq)
) WITH (toast_tuple_target = 8160);

CREATE TABLE blobs (
    key uuid,
    hash uuid,
    created_at timestamptz NOT NULL DEFAULT now(),
    body bytea NOT NULL,
    PRIMARY KEY (key, hash)
);

-- First answers to requests with an Idempotency-Key.
CREATE TABLE replies (
    key uuid,
    request uuid,
    created_at timestamptz NOT NULL DEFAULT now(),
    reply bytea NOT NULL,
    PRIMARY KEY (key, request)
);

-- Totals outlive sessions and tenants. Each lane adds to rows of its own, so lanes never wait for each other.
CREATE TABLE usage (
    tenant text,
    day date,
    source text,
    -- Empty where none was reported.
    model text,
    writer smallint,
    rounds bigint NOT NULL,
    input numeric NOT NULL,
    output numeric NOT NULL,
    cost_usd double precision NOT NULL,
    PRIMARY KEY (tenant, day, source, model, writer)
) WITH (fillfactor = 20);

CREATE TABLE webhooks (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    tenant text NOT NULL,
    session_key uuid NOT NULL,
    body text NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    due_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX webhooks_due ON webhooks (due_at);
CREATE INDEX webhooks_of_session ON webhooks (session_key);

DO $$
BEGIN
    ALTER TABLE log ALTER entries SET COMPRESSION lz4;
    ALTER TABLE sessions ALTER state SET COMPRESSION lz4;
    ALTER TABLE evidence ALTER body SET COMPRESSION lz4;
    ALTER TABLE blobs ALTER body SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    -- This server was built without lz4. Its default is only slower.
END $$;

-- A lane's row is its lease and its fence. Deleting the row deposes the lane and frees its partitions.
CREATE TABLE lanes (
    token uuid PRIMARY KEY,
    driver text NOT NULL,
    -- Replay is such a lane: all others give way to it.
    takes_all boolean NOT NULL,
    batch bigint NOT NULL DEFAULT 0,
    expires_at timestamptz NOT NULL
) WITH (fillfactor = 10);

CREATE TABLE partitions (
    number smallint PRIMARY KEY,
    first_shard smallint NOT NULL,
    last_shard smallint NOT NULL,
    holder uuid REFERENCES lanes ON DELETE SET NULL
);

-- Jobs that one process does at a time, such as dispatching verifications.
CREATE TABLE roles (
    name text PRIMARY KEY,
    holder uuid NOT NULL,
    expires_at timestamptz NOT NULL
);

-- When hosts could last reach a driver, and the times when they could not. No goal's clock counts those.
CREATE TABLE pulse (at bigint);
INSERT INTO pulse VALUES (NULL);
CREATE TABLE outages (began bigint PRIMARY KEY, ended bigint NOT NULL);

CREATE FUNCTION clock_ms() RETURNS bigint LANGUAGE sql AS $$
    SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint
$$;

-- Returns the latest outages. One that still goes on has no end.
CREATE FUNCTION take_pulse(is_reachable boolean, outage_ms bigint) RETURNS SETOF outages LANGUAGE plpgsql AS $$
DECLARE
    last_pulse bigint;
BEGIN
    SELECT at INTO last_pulse FROM pulse FOR UPDATE;
    IF is_reachable THEN
        UPDATE pulse SET at = clock_ms();
    END IF;
    IF clock_ms() - last_pulse > outage_ms THEN
        IF is_reachable THEN
            INSERT INTO outages VALUES (last_pulse, clock_ms()) ON CONFLICT DO NOTHING;
            DELETE FROM outages WHERE began NOT IN (SELECT began FROM outages ORDER BY began DESC LIMIT 100);
        ELSE
            RETURN QUERY SELECT last_pulse, NULL::bigint;
        END IF;
    END IF;
    RETURN QUERY SELECT * FROM outages;
END $$;

-- Extends a lane's lease, and moves it towards its fair share of the partitions. A lane calls it between batches,
-- so what it gives up here has no commit in flight.
CREATE FUNCTION renew_lane(lane uuid, term_ms bigint) RETURNS SETOF partitions LANGUAGE plpgsql AS $$
DECLARE
    surplus bigint;
BEGIN
    -- This lock makes renewals take turns.
    PERFORM FROM pulse FOR UPDATE;
    UPDATE lanes SET expires_at = clock_timestamp() + term_ms * interval '1 ms' WHERE token = lane;
    IF NOT FOUND THEN
        RAISE 'this lane lost its lease';
    END IF;
    DELETE FROM lanes WHERE expires_at < clock_timestamp();

    WITH rivals AS (
        SELECT token, row_number() OVER (ORDER BY token) AS place, count(*) OVER () AS lanes
        FROM lanes WHERE takes_all = (SELECT bool_or(takes_all) FROM lanes)
    )
    SELECT count(*) FILTER (WHERE holder = lane)
           - count(*) FILTER (WHERE (SELECT number % lanes = place - 1 FROM rivals WHERE token = lane))
    INTO surplus FROM partitions;

    IF surplus > 0 THEN
        UPDATE partitions SET holder = NULL
        WHERE number IN (SELECT number FROM partitions WHERE holder = lane ORDER BY number DESC LIMIT surplus);
    ELSIF surplus < 0 THEN
        UPDATE partitions SET holder = lane
        WHERE number IN (SELECT number FROM partitions WHERE holder IS NULL ORDER BY number LIMIT -surplus);
    END IF;
    RETURN QUERY SELECT * FROM partitions WHERE holder = lane ORDER BY number;
END $$;

-- One batch, in one autocommitted call, so that a frozen driver never holds a transaction open.
CREATE FUNCTION commit_batch(
    lane uuid, previous_batch bigint, deadline bigint, usage_writer smallint,
    purged uuid[], evidence_purged uuid[],
    put_key uuid[], put_tenant text[], put_session text[], put_phase text[], put_code text[], put_created bigint[],
    put_search text[], put_wake bigint[], put_in_progress boolean[], put_has_loops boolean[],
    row_key uuid[], row_log_seq bigint[], row_command_seq bigint[], row_updated bigint[], row_verifying boolean[],
    row_recent_ids bytea[], row_state text[],
    log_key uuid[], log_last_seq bigint[], log_at bigint[], log_entries text[],
    seen_key uuid[], seen_log_seq bigint[], seen_ids bytea[],
    evidence_key uuid[], evidence_seq bigint[], evidence_is_call boolean[], evidence_blob uuid[], evidence_body bytea[],
    reply_key uuid[], reply_request uuid[], reply_body bytea[],
    usage_tenant text[], usage_source text[], usage_model text[], usage_rounds bigint[], usage_input bigint[],
    usage_output bigint[], usage_cost double precision[],
    webhook_tenant text[], webhook_key uuid[], webhook_body text[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    -- The first `puts` of the row_ arrays belong to the put_ arrays: new sessions, and those whose listing changed.
    puts integer := cardinality(put_key);
BEGIN
    -- The fence. It locks the lane's row, so a takeover either waits for this commit or makes it fail.
    UPDATE lanes SET batch = batch + 1 WHERE token = lane AND batch = previous_batch;
    IF NOT FOUND THEN
        RAISE 'this lane lost its lease';
    END IF;

    IF cardinality(purged) > 0 THEN
        DELETE FROM sessions WHERE key = ANY (purged);
        DELETE FROM log WHERE key = ANY (purged);
        DELETE FROM seen WHERE key = ANY (purged);
        DELETE FROM replies WHERE key = ANY (purged);
        DELETE FROM webhooks WHERE session_key = ANY (purged);
    END IF;
    IF cardinality(evidence_purged) > 0 THEN
        DELETE FROM evidence WHERE key = ANY (evidence_purged);
        DELETE FROM blobs WHERE key = ANY (evidence_purged);
    END IF;

    IF puts > 0 THEN
        INSERT INTO sessions (key, tenant, session, phase, code, goal_created_at, search, wake_at, in_progress,
                              has_loops, log_seq, command_seq, updated_at, verifying, recent_ids, state)
        SELECT unnest(put_key), unnest(put_tenant), unnest(put_session), unnest(put_phase), unnest(put_code),
               unnest(put_created), unnest(put_search), unnest(put_wake), unnest(put_in_progress), unnest(put_has_loops),
               unnest(row_log_seq[:puts]), unnest(row_command_seq[:puts]), unnest(row_updated[:puts]),
               unnest(row_verifying[:puts]), unnest(row_recent_ids[:puts]), unnest(row_state[:puts])
        ON CONFLICT (key) DO UPDATE SET
            tenant = excluded.tenant, session = excluded.session, phase = excluded.phase, code = excluded.code,
            goal_created_at = excluded.goal_created_at, search = excluded.search, wake_at = excluded.wake_at,
            in_progress = excluded.in_progress, has_loops = excluded.has_loops,
            log_seq = excluded.log_seq, command_seq = excluded.command_seq,
            updated_at = excluded.updated_at, verifying = excluded.verifying, recent_ids = excluded.recent_ids,
            state = excluded.state;
    END IF;
    IF cardinality(row_key) > puts THEN
        UPDATE sessions SET log_seq = new.log_seq, command_seq = new.command_seq, updated_at = new.updated_at,
                            verifying = new.verifying, recent_ids = new.recent_ids, state = new.state
        FROM (SELECT unnest(row_key[puts + 1:]) AS key, unnest(row_log_seq[puts + 1:]) AS log_seq,
                     unnest(row_command_seq[puts + 1:]) AS command_seq, unnest(row_updated[puts + 1:]) AS updated_at,
                     unnest(row_verifying[puts + 1:]) AS verifying, unnest(row_recent_ids[puts + 1:]) AS recent_ids,
                     unnest(row_state[puts + 1:]) AS state) AS new
        WHERE sessions.key = new.key;
    END IF;

    IF cardinality(log_key) > 0 THEN
        INSERT INTO log (key, last_seq, at, entries)
        SELECT unnest(log_key), unnest(log_last_seq), unnest(log_at), unnest(log_entries);
    END IF;
    IF cardinality(seen_key) > 0 THEN
        INSERT INTO seen SELECT unnest(seen_key), unnest(seen_log_seq), unnest(seen_ids);
    END IF;
    IF cardinality(evidence_key) > 0 THEN
        INSERT INTO evidence (key, seq, is_call, blob, body)
        SELECT unnest(evidence_key), unnest(evidence_seq), unnest(evidence_is_call), unnest(evidence_blob),
               unnest(evidence_body);
    END IF;
    IF cardinality(reply_key) > 0 THEN
        INSERT INTO replies (key, request, reply) SELECT unnest(reply_key), unnest(reply_request), unnest(reply_body);
    END IF;
    IF cardinality(usage_tenant) > 0 THEN
        INSERT INTO usage AS total
        SELECT unnest(usage_tenant), (now() AT TIME ZONE 'UTC')::date, unnest(usage_source), unnest(usage_model),
               usage_writer, unnest(usage_rounds), unnest(usage_input), unnest(usage_output), unnest(usage_cost)
        ON CONFLICT (tenant, day, source, model, writer) DO UPDATE SET
            rounds = total.rounds + excluded.rounds, input = total.input + excluded.input,
            output = total.output + excluded.output, cost_usd = total.cost_usd + excluded.cost_usd;
    END IF;
    IF cardinality(webhook_key) > 0 THEN
        INSERT INTO webhooks (tenant, session_key, body)
        SELECT ended.* FROM (SELECT unnest(webhook_tenant) AS tenant, unnest(webhook_key), unnest(webhook_body)) AS ended
        JOIN tenants ON tenants.id = ended.tenant AND tenants.settings -> 'webhook' <> 'null';
    END IF;

    -- Checked last, so that a person's command that timed out while this call waited is not applied.
    IF deadline IS NOT NULL AND clock_ms() > deadline THEN
        RAISE 'a command in this batch passed its deadline';
    END IF;
END $$;

-- A session's state is CBOR in format 2. A row of format 1 keeps its JSON until its next commit.
ALTER TABLE sessions ALTER state TYPE bytea USING convert_to(state, 'UTF8'), ALTER format SET DEFAULT 2;

-- A change of type resets how a column is stored.
DO $$
BEGIN
    IF (SELECT attcompression FROM pg_attribute WHERE attrelid = 'sessions'::regclass AND attname = 'terms') = 'l' THEN
        ALTER TABLE sessions ALTER state SET COMPRESSION lz4, ALTER state SET STORAGE MAIN;
    END IF;
END $$;

DROP FUNCTION commit_batch;

-- One batch, in one autocommitted call, so that a frozen driver never holds a transaction open.
CREATE FUNCTION commit_batch(
    lane uuid, previous_batch bigint, deadline bigint, usage_writer smallint,
    purged uuid[], evidence_purged uuid[],
    put_key uuid[], put_tenant text[], put_session text[], put_phase text[], put_code text[], put_created bigint[],
    put_search text[], put_wake bigint[], put_in_progress boolean[], put_has_loops boolean[], put_terms text[],
    put_log_seq bigint[], put_command_seq bigint[], put_updated bigint[], put_verifying boolean[],
    put_recent_ids bytea[], put_state bytea[],
    row_key uuid[], row_log_seq bigint[], row_command_seq bigint[], row_updated bigint[], row_verifying boolean[],
    row_recent_ids bytea[], row_state bytea[],
    log_key uuid[], log_last_seq bigint[], log_at bigint[], log_entries text[],
    seen_key uuid[], seen_log_seq bigint[], seen_ids bytea[],
    evidence_key uuid[], evidence_seq bigint[], evidence_is_call boolean[], evidence_blob uuid[], evidence_body bytea[],
    reply_key uuid[], reply_request uuid[], reply_body bytea[],
    usage_tenant text[], usage_source text[], usage_model text[], usage_rounds bigint[], usage_input bigint[],
    usage_output bigint[], usage_cost double precision[],
    webhook_tenant text[], webhook_key uuid[], webhook_body text[]
) RETURNS void LANGUAGE plpgsql AS $$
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

    -- New sessions, and those whose listing or terms changed. Null terms are unchanged.
    IF cardinality(put_key) > 0 THEN
        INSERT INTO sessions (key, tenant, session, phase, code, goal_created_at, search, wake_at, in_progress,
                              has_loops, terms, log_seq, command_seq, updated_at, verifying, recent_ids, state)
        SELECT unnest(put_key), unnest(put_tenant), unnest(put_session), unnest(put_phase), unnest(put_code),
               unnest(put_created), unnest(put_search), unnest(put_wake), unnest(put_in_progress), unnest(put_has_loops),
               unnest(put_terms), unnest(put_log_seq), unnest(put_command_seq), unnest(put_updated),
               unnest(put_verifying), unnest(put_recent_ids), unnest(put_state)
        ON CONFLICT (key) DO UPDATE SET
            tenant = excluded.tenant, session = excluded.session, phase = excluded.phase, code = excluded.code,
            goal_created_at = excluded.goal_created_at, search = excluded.search, wake_at = excluded.wake_at,
            in_progress = excluded.in_progress, has_loops = excluded.has_loops,
            terms = coalesce(excluded.terms, sessions.terms),
            log_seq = excluded.log_seq, command_seq = excluded.command_seq,
            updated_at = excluded.updated_at, verifying = excluded.verifying, recent_ids = excluded.recent_ids,
            format = excluded.format, state = excluded.state;
    END IF;
    IF cardinality(row_key) > 0 THEN
        UPDATE sessions SET log_seq = new.log_seq, command_seq = new.command_seq, updated_at = new.updated_at,
                            verifying = new.verifying, recent_ids = new.recent_ids, format = DEFAULT, state = new.state
        FROM (SELECT unnest(row_key) AS key, unnest(row_log_seq) AS log_seq, unnest(row_command_seq) AS command_seq,
                     unnest(row_updated) AS updated_at, unnest(row_verifying) AS verifying,
                     unnest(row_recent_ids) AS recent_ids, unnest(row_state) AS state) AS new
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

-- Evidence of 2 to 8 KB is compressed too, and stays in its row. Without lz4 that would cost more than it saves.
DO $$
BEGIN
    IF (SELECT attcompression FROM pg_attribute WHERE attrelid = 'evidence'::regclass AND attname = 'body') = 'l' THEN
        ALTER TABLE evidence ALTER body SET STORAGE MAIN, RESET (toast_tuple_target);
    END IF;
END $$;

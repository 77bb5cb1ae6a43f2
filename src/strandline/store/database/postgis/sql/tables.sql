-- The mark is a constraint on a table that we made, and an empty index on one that we adopted.
SELECT
    n.nspname,
    c.relname,
    EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c' AND conname ~ :mark)
    OR EXISTS (
        SELECT FROM pg_index
        WHERE indrelid = c.oid AND indpred IS NOT NULL AND indexrelid::regclass::text ~ :mark
    )
FROM pg_class AS c
JOIN pg_namespace AS n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f')

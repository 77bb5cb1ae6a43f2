-- The spatial tables and views that may be read, or the one that a project would call $1.
SELECT
    ours.name,
    n.nspname AS schema,
    c.relname AS table,
    obj_description(c.oid, 'pg_class') AS description,
    -- Counts the changes of other programs, a little late. A view has no count: look each minute.
    concat_ws(
        ' ', c.oid, c.relfilenode,
        pg_stat_get_tuples_inserted(c.oid),
        pg_stat_get_tuples_updated(c.oid),
        pg_stat_get_tuples_deleted(c.oid),
        CASE WHEN c.relkind NOT IN ('r', 'm') THEN date_trunc('minute', now()) END
    ) AS activity,
    (
        SELECT k.attname FROM pg_index i
        JOIN pg_attribute k ON k.attrelid = i.indrelid AND k.attnum = i.indkey[0]
        WHERE i.indrelid = c.oid AND i.indisprimary AND i.indnatts = 1
    ) AS id,
    (
        SELECT string_agg(pg_get_constraintdef(oid), ' ') FROM pg_constraint
        WHERE conrelid = c.oid AND contype = 'c'
    ) AS checks,
    json_agg(
        json_build_object(
            'name', a.attname,
            'type', CASE
                WHEN t.typname IN ('float8', 'timestamp', 'timestamptz', 'geometry', 'geography')
                THEN t.typname::text ELSE format_type(t.oid, NULL)
            END,
            'declared', format_type(t.oid, a.atttypmod)
        )
        ORDER BY a.attnum
    ) AS columns
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
CROSS JOIN LATERAL (SELECT concat_ws('.', nullif(n.nspname, 'public'), c.relname) AS name) ours
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
JOIN pg_type t ON t.oid = a.atttypid
WHERE n.nspname NOT IN ('pg_catalog', 'information_schema')
    -- A table in public whose own name has a dot goes first.
    AND (n.nspname = 'public' OR to_regclass('public.' || quote_ident(ours.name)) IS NULL)
    AND c.relkind IN ('r', 'p', 'v', 'm')
    AND ($1::text IS NULL OR ours.name = $1)
    AND c.relname NOT IN ('raster_columns', 'raster_overviews')
    AND NOT starts_with(c.relname, 'strandline_')
    AND has_schema_privilege(n.oid, 'USAGE')
    AND has_table_privilege(c.oid, 'SELECT')
GROUP BY c.oid, n.nspname, ours.name
HAVING bool_or(t.typname IN ('geometry', 'geography'))
ORDER BY ours.name COLLATE "C"

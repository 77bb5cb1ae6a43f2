-- Of the rows that share a key with one just added, only the last stays.
{id} IN (
    SELECT older.{id}
    FROM (
        SELECT {key}, max({id}) AS strandline_last FROM {table} WHERE {id} >= :first GROUP BY {key}
    ) AS newer
    JOIN {table} AS older USING ({key})
    WHERE older.{id} < newer.strandline_last
)

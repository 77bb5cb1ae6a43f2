SELECT s.id, g.*
FROM unnest(:ids::bigint[], :firsts::timestamptz[], :lasts::timestamptz[], :sizes::bigint[])
    AS s (id, first, last, size),
LATERAL (
    SELECT variant, plain, no_others, string_agg(timestamptz_send(time), ''), {values}{alike}
    FROM (
        SELECT *, {plain} AS plain, {no_others} AS no_others
        FROM {readings}
        WHERE series = s.id AND time BETWEEN s.first AND s.last
        -- The given readings may be a few among many.
        ORDER BY time LIMIT 2 * s.size
    ) r
    GROUP BY variant, plain, no_others{alike}
) g

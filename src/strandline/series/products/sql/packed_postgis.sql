SELECT
    series,
    string_agg(CASE WHEN {is_usual} THEN '' ELSE {details} END, '|'),
    string_agg(timestamptz_send(time), ''),
    string_agg(float8send(coalesce(value, 0)), ''),
    {samples}
FROM {readings}
WHERE {among}
GROUP BY series

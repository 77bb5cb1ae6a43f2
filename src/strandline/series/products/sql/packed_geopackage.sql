SELECT
    series,
    group_concat(CASE WHEN {is_usual} THEN '' ELSE {details} END, '|'),
    group_concat(time),
    group_concat(ifnull(CAST(value * :scale AS INTEGER), 0)),
    {samples}
FROM {readings}
WHERE {among}
GROUP BY series

-- SQLite writes a float as text slowly, and loses digits. Two integers hold it exactly.
SELECT
    series,
    group_concat(CASE WHEN {is_usual} THEN '' ELSE {details} END, char(10)),
    group_concat(time),
    group_concat(ifnull(CAST(value * 1048576 AS INTEGER), 0)),
    group_concat(ifnull(
        CAST((value * 1048576 - CAST(value * 1048576 AS INTEGER)) * 4611686018427387904 AS INTEGER), 0
    ))
FROM {readings}
WHERE series IN ({ids})
GROUP BY series

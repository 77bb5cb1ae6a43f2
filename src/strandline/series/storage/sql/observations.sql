SELECT
    s.source,
    w.site,
    s.parameter,
    r.time,
    r.value,
    r.unit,
    COALESCE(r.deployment, (
        SELECT d.name FROM {deployments} d
        WHERE d.site = s.site
            AND (d.installed IS NULL OR d.installed <= r.time)
            AND (d.removed IS NULL OR r.time < d.removed)
        ORDER BY d.is_declared DESC, d.installed IS NULL, d.installed DESC, d.name
        LIMIT 1
    )) AS deployment,
    r.time_precision,
    r.non_detect,
    r.detection_limit,
    r.original_value,
    r.original_unit,
    r.basis,
    r.fraction,
    r.datum,
    r.approval,
    r.qualifier,
    r.sample,
    w.name AS site_name,
    w.longitude,
    w.latitude,
    r.series AS series_id,
    {date} AS local_date,
    COALESCE(r.own_offset, r.source_offset) AS utc_offset,
    r.depth AS sample_depth,
    r.depth_unit AS sample_depth_unit,
    r.method,
    CASE
        WHEN r.flag <> 'unchecked' THEN r.flag
        WHEN r.quality IS NOT NULL THEN r.quality
        WHEN s.has_tests AND r.flag IS NULL AND r.value IS NOT NULL
            AND (s.unchecked_from IS NULL OR r.time < s.unchecked_from) THEN 'pass'
    END AS quality,
    w.elevation AS site_elevation,
    w.elevation_datum AS site_elevation_datum,
    w.well_depth AS site_well_depth,
    r.flag_reason AS quality_reason
FROM {readings} r
JOIN {series} s ON s.id = r.series
JOIN {sites} w ON w.id = s.site

CREATE TABLE IF NOT EXISTS {files} (
    table_name TEXT NOT NULL,
    href TEXT NOT NULL,
    name TEXT NOT NULL,
    version TEXT NOT NULL,
    digest TEXT NOT NULL,
    settings TEXT NOT NULL,
    first_id BIGINT NOT NULL,
    last_id BIGINT NOT NULL,
    row_count BIGINT NOT NULL,
    PRIMARY KEY (table_name, href)
)

CREATE TABLE IF NOT EXISTS {rejects} (
    table_name TEXT NOT NULL,
    digest TEXT NOT NULL,
    settings TEXT NOT NULL,
    number BIGINT NOT NULL,
    place TEXT NOT NULL,
    reason TEXT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (table_name, digest, settings, number)
)

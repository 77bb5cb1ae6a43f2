-- For a file whose rows' ids are not consecutive: those ids, packed, and any one of them.
CREATE TABLE IF NOT EXISTS {ids} (
    table_name TEXT NOT NULL,
    href TEXT NOT NULL,
    witness BIGINT NOT NULL,
    ids TEXT NOT NULL,
    PRIMARY KEY (table_name, href)
)

"""The tables of each stored format, in SQLite's words. `postgres_pool.py` has PostgreSQL's for each type."""

# Only ever append to this list. A file's `user_version` says how many of these it has had.
MIGRATIONS = [
    (
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL, started REAL NOT NULL,
            status TEXT NOT NULL, owner TEXT, ending BLOB, checksum INTEGER NOT NULL, header BLOB NOT NULL)""",
        # A run's rows lie together, with no index to update: the key is its number, then the row's.
        "CREATE TABLE log (key INTEGER PRIMARY KEY, checksum INTEGER NOT NULL, entries BLOB NOT NULL)",
        "CREATE TABLE blobs (number INTEGER PRIMARY KEY, hash TEXT NOT NULL UNIQUE, data BLOB NOT NULL)",
        "CREATE TABLE uses (run INTEGER, blob INTEGER, PRIMARY KEY (run, blob)) WITHOUT ROWID",
        "CREATE INDEX uses_by_blob ON uses (blob)",
    ),
    # Each row says which format it has, so the rows of format 1 stay as they are.
    (
        "ALTER TABLE runs ADD COLUMN format INTEGER NOT NULL DEFAULT 1",
        "ALTER TABLE runs ADD COLUMN file TEXT",
        "ALTER TABLE runs ADD COLUMN caller_key TEXT",
        "CREATE UNIQUE INDEX runs_by_key ON runs (caller_key) WHERE caller_key IS NOT NULL",
        "ALTER TABLE log ADD COLUMN format INTEGER NOT NULL DEFAULT 1",
        # See `submissions.py`.
        "ALTER TABLE runs ADD COLUMN is_deferred INTEGER NOT NULL DEFAULT 0",
        """CREATE TABLE submissions (id TEXT PRIMARY KEY, size INTEGER, account TEXT, sent REAL, batch TEXT, rest BLOB)
            WITHOUT ROWID""",
        """CREATE TABLE deferred_calls (run TEXT, effect TEXT, digest BLOB, model TEXT, submission TEXT,
            custom_id TEXT PRIMARY KEY, result BLOB, UNIQUE (run, effect)) WITHOUT ROWID""",
    ),
    (
        "ALTER TABLE runs ADD COLUMN claim INTEGER NOT NULL DEFAULT 0",  # see `rows.py`
        "CREATE INDEX runs_waiting ON runs (number) WHERE status = 'waiting'",
        # See `replies.py`.
        "ALTER TABLE runs ADD COLUMN is_indexed INTEGER NOT NULL DEFAULT 0",
        "CREATE INDEX runs_to_index ON runs (number) WHERE is_indexed = 0",
        """CREATE TABLE replies (run INTEGER, call INTEGER, key BLOB NOT NULL, failed_its_run INTEGER NOT NULL,
            PRIMARY KEY (run, call)) WITHOUT ROWID""",
        "CREATE INDEX replies_by_key ON replies (key, run)",
        # A blob that lists files keeps those files' blobs alive, so that a run need only use the list.
        "CREATE TABLE blob_parts (blob INTEGER, part INTEGER, PRIMARY KEY (blob, part)) WITHOUT ROWID",
        "CREATE INDEX blob_parts_by_part ON blob_parts (part)",
        # See `jobs.py`.
        """CREATE TABLE jobs (
            id TEXT PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL, file TEXT NOT NULL, run_group TEXT NOT NULL,
            started REAL NOT NULL, total INTEGER NOT NULL, status TEXT NOT NULL, owner TEXT, notes BLOB NOT NULL,
            ending BLOB NOT NULL, claim INTEGER NOT NULL)""",
        "CREATE INDEX jobs_by_file ON jobs (file)",
        "CREATE INDEX jobs_by_group ON jobs (run_group)",
        """CREATE TABLE job_rows (
            job TEXT NOT NULL, row_key TEXT NOT NULL, run TEXT NOT NULL, status TEXT NOT NULL, cost REAL NOT NULL,
            data_row INTEGER, sample INTEGER NOT NULL, variant INTEGER NOT NULL, line BLOB NOT NULL,
            PRIMARY KEY (job, row_key, run))""",
        "CREATE INDEX job_rows_in_order ON job_rows (job, data_row, sample, variant)",
        "CREATE INDEX job_rows_by_run ON job_rows (run)",
    ),
]

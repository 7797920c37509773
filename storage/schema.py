"""The tables of a project, as the migrations that build them. The format version is their count."""

APPLICATION_ID = int.from_bytes(b"SLKW")

MIGRATIONS = (
    (
        """
        CREATE TABLE tasks (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            key TEXT UNIQUE,
            kind TEXT,
            kind_version INTEGER,
            priority INTEGER NOT NULL,
            dependencies TEXT NOT NULL,
            token TEXT NOT NULL,
            checkpoint_version INTEGER NOT NULL,
            parameters BLOB NOT NULL,
            parameters_digest TEXT NOT NULL,
            state TEXT NOT NULL,
            failure BLOB,
            estimate BLOB,
            item_count INTEGER,
            items_done INTEGER NOT NULL,
            cursor INTEGER NOT NULL
        )
        """,
        "CREATE INDEX unfinished_tasks ON tasks (id) WHERE state != 'done'",
        """
        CREATE TABLE items (
            task INTEGER NOT NULL,
            position INTEGER NOT NULL,
            key TEXT NOT NULL,
            plan BLOB NOT NULL,
            fingerprint TEXT,
            trouble BLOB,
            PRIMARY KEY (task, position)
        ) WITHOUT ROWID
        """,
        """
        CREATE TABLE results (
            fingerprint TEXT PRIMARY KEY,
            digest TEXT NOT NULL,
            owner INTEGER,
            assets TEXT NOT NULL,
            value BLOB NOT NULL
        )
        """,
        "CREATE INDEX results_with_files ON results (assets) WHERE assets != ''",
    ),
    (
        # This must fit on a full disk, so the copies and the index of items by key come later.
        """
        CREATE TABLE submissions (
            id INTEGER PRIMARY KEY,
            key TEXT,
            kind TEXT,
            kind_version INTEGER,
            priority INTEGER,
            dependencies TEXT,
            token TEXT,
            checkpoint_version INTEGER,
            parameters BLOB,
            parameters_digest TEXT,
            checksum INTEGER
        )
        """,
        "CREATE TABLE reopened (id INTEGER PRIMARY KEY, was_done INTEGER)",
    ),
)

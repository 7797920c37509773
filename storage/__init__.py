"""The project on disk: a SQLite database and content-addressed assets."""

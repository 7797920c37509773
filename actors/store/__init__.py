"""The store actor: the database, and its only writer."""

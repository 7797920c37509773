"""The executor actor: worker processes and backends."""

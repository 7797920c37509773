"""The kind contract, the registry, and the built-in kinds: a folder per stage."""

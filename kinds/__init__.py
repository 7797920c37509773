"""The kind contract, the registry, the worker and the built-in kinds."""

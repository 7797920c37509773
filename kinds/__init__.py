"""The interface for kinds of task, the registry, the worker and the built-in kinds."""

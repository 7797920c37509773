"""The application's side of the runtime, where each `await` becomes a message."""

"""The `track_builder.run` kind: chaining verified matches into tracks across photos."""

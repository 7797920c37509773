"""The `import.images` kind: finding photo files, hashing them and reading their headers."""

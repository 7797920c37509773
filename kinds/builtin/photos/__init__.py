"""Finding photos, reading what they say of their camera, and decoding them."""

"""The `raw.develop` kinds: upright JPEGs from RAW, HEIC, mirrored photos, panoramas and video."""

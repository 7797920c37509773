"""What a project stores of its photos, options and models, and how a later call finds them."""

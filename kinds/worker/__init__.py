"""What runs in a worker, and the orders and results that pass to and from it."""

"""The vision algorithms: arrays in, arrays out. They know nothing of tasks or storage."""

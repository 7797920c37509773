"""What photos look like as a whole, and which of them resemble each other."""

"""One actor per concern, their messages, and the nursery that runs them."""

"""What all actors run on: the base class, mailboxes, the message bus and the nursery."""

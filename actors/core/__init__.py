"""What all actors run on: the message bus, mailboxes and the nursery."""

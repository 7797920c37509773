"""The queue actor: the requests and tasks that wait to run."""

"""`report.html`: a view of the model, a verdict on each photo, and what to shoot next."""

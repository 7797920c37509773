"""What all HTML pages share, and the page of a simulation."""

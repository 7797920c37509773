"""The code that all HTML pages share, and the report page of a simulation."""

"""The project's memory of its photos: which there are, their names, and which are used."""

"""A finished model in the forms that other tools take."""

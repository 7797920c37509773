"""The `acquisition_campaign.run` kind: the project's list of photos, carried from run to run.

A campaign is one run's update of that list. It recognises the known photos among the files, names
the new ones, applies the user's choices, and sets duplicates aside. A scan set is a group of photos
that were added together, usually one folder or memory card.
"""

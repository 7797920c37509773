"""The project's photo list, which a task of the kind `acquisition_campaign.run` updates.

Each update starts from the previous list. It recognises the known photos among the files, names the
new ones, applies the user's choices, and picks one file of each shot. "Campaign" is the photo
list's stored name, in the kind and in the dependency `campaign` of later stages.
"""

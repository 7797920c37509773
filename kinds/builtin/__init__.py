"""The built-in kinds, which turn photos into a model. `catalogue` lists them in pipeline order.

Each folder holds a thin job around the algorithms in `vision`, in `job`, and the types of its
results, in `results`. Every worker loads all jobs, so a job imports NumPy, OpenCV and the like
only inside the methods that need them.

`photo` holds the `Photo` type that all stages share, and `pixels` loads its pixels.
"""

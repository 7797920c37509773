"""The built-in kinds, which turn photos into a 3D model. `catalogue` lists them in pipeline order.

Each folder is one stage: `job.py` is a thin job around the algorithms in `vision`, and `results.py`
has the types of its results. Every worker imports all jobs, so to start quickly a job imports
NumPy, OpenCV and the like only inside the methods that need them.

`photo.py` holds the `Photo` type that all stages share, and `pixels.py` loads its pixels.
"""

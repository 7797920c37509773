"""Camera models, calibrated cameras and undistortion.

projection     the interface of a projection, which maps rays to pixels
camera_model   a COLMAP camera model: a projection with some of its parameters
models/        each projection and its models in a file of its own, and the list of them
compiled       makes the projections' functions callable from numba kernels
camera         one calibrated camera, as results store it
camera_arrays  the intrinsics of a reconstruction's photos, while the mapper refines them
intrinsics     the `--intrinsics` option
undistortion   from any camera to a pinhole
"""

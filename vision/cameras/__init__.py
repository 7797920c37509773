"""Camera models, calibrated cameras and undistortion.

camera_model   the interface of a camera model
models/        each model in a file of its own, and the list of them
compiled       makes the models' functions callable from numba kernels
camera         one calibrated camera, as results store it
camera_arrays  the intrinsics of a reconstruction's cameras, while the mapper refines them
intrinsics     the `--intrinsics` option
undistortion   from any camera to a pinhole
"""

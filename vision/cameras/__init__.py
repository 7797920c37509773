"""Camera models, the intrinsics of a reconstruction's cameras, and undistortion."""

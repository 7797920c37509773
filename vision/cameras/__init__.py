"""Camera models: projection, calibration and undistortion."""

"""Solve the camera that filmed a clip: point tracks, odometry, bundle adjustment and calibration."""

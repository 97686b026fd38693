"""The sample clip: a ray-traced scene with exact depth, cameras and masks."""

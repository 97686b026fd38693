"""What the sampler reads: evidence latents, their token support, and links to the source."""

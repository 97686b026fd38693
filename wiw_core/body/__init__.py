"""Body evidence (paper 3.3): posed people, fitted to a scene and seen from the new camera."""

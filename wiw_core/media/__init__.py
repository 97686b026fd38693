"""Video, sound, optical flow and glTF: what files hold, with no notion of a camera."""

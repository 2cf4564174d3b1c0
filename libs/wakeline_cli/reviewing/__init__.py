"""The main job on a local change, through the sandbox."""

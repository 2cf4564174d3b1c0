"""The main job: on a local or a downloaded change through the sandbox, or on a connected GitHub."""

"""The parts of `wakeline.Recorder`."""

"""The checks that `wakeline doctor` runs."""

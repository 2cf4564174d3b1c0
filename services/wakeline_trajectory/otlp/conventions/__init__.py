"""One file for each convention. A span may follow several, and the first to say something is believed."""

from wakeline_trajectory.otlp.conventions import genai, openinference, openllmetry, vercel

CONVENTIONS = (vercel.CONVENTION, openinference.CONVENTION, genai.CONVENTION, openllmetry.CONVENTION)

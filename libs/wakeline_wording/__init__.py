"""Text formatting that the command line, the console and the publisher share."""

"""How the command line and the console both put records into words."""

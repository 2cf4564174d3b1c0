"""What became of each published finding, which findings maintainers have rejected, and acceptance rates."""

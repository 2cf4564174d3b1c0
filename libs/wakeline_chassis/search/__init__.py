"""Text search: a word index in ordinary B-trees, which PostgreSQL can use under row-level security."""

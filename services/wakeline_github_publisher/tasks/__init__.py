"""Tasks: admitting and opening them, attaching runs, authorizing their actions, and ending them."""

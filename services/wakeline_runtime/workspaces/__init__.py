"""Creates, fills and removes the workspace folders that agents work in."""

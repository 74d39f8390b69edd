"""The `%%fuse` magic, and what it shows."""

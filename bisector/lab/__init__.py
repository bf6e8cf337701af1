"""The lab makes private copies of commits, patches them, builds them and runs them."""

"""Send a request to an agent in one of our roles, and return its typed reply."""

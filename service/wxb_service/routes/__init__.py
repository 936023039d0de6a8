"""A route reads the request, calls the core and shapes the answer."""

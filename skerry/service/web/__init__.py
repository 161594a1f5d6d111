"""The HTTP application: API routes, authentication, metrics and static files."""

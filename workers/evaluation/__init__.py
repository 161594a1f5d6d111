"""Calling fitness functions, and converting their return values to scores."""

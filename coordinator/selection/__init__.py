"""Ranking of scores, parent selection and survival."""

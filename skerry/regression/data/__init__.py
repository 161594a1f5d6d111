"""The training rows, their classes, and the model of their noise."""

"""The coordinator: populations, selection, survival, migration and the scheduling of tasks."""

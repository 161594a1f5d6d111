"""The evolutionary search over expression trees."""

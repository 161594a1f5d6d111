"""The Ray pool. No other package imports Ray, and this one is imported only to start workers."""

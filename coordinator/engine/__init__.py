"""The ask/tell core, and the scheduler and driver that run it on a pool of workers.

Read in this order: `run_state` (ask and tell), `scheduler` (events in, tasks out), `driver` (the
loop that does the I/O).
"""

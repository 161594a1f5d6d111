"""The service: `runs` queues and executes runs, `web` is its HTTP API, and `client` calls that."""

from skerry.shared.packages import require_extra

require_extra("service")

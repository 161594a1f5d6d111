"""The service's logger, which writes one JSON object per line to standard error."""

import logging

from pythonjsonlogger.json import JsonFormatter

logger = logging.getLogger("skerry.service")


def configure_json_logging() -> None:
    """Log the service's records from level INFO, and all others from level WARNING."""
    formatter = JsonFormatter(
        "%(levelname)s %(name)s %(message)s",
        rename_fields={"levelname": "level", "name": "logger", "timestamp": "time"},
        timestamp=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logger.setLevel(logging.INFO)

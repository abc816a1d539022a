"""`/api/v1`. Each module adds its operations to one table, from which come the routes, the checks and the document."""

from netconfig_webui.api import account, admin, entries, links, openapi, profiles, topologies, traces
from netconfig_webui.api.operations import blueprint

__all__ = ["account", "admin", "blueprint", "entries", "links", "openapi", "profiles", "topologies", "traces"]

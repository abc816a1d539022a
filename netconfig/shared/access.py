"""The classes of access. Each operation has one, and admission allows nothing that its class does not."""

from typing import Literal, NamedTuple


class Access(NamedTuple):
    # An owner acts on their own sliver, and root on any. For a named owner, root must say which. With "caller", the
    # operation concerns the calling process, so root cannot act for another.
    who: Literal["anyone", "owner", "named owner", "caller", "administrator"]
    # An operation that grants gives a sliver more than it has, so one that is shut out or suspended may not use it.
    effect: Literal["reads", "changes", "grants"]
    # Which tokens may carry it: API tokens and sessions, only those that are not read-only, a login code, or none.
    tokens: Literal["any", "writing", "code", "none"]


PUBLIC = Access("anyone", "reads", "any")
READ = Access("owner", "reads", "any")
CHANGE = Access("owner", "changes", "writing")
GRANT = Access("owner", "grants", "writing")
GRANT_LINKS = Access("named owner", "grants", "writing")

# A stolen token must not outlive its revocation, move the process that carries it, or read packets or files.
READ_ON_NODE = Access("owner", "reads", "none")
CHANGE_ON_NODE = Access("owner", "changes", "none")
GRANT_TO_CALLER = Access("caller", "grants", "none")

LOG_IN = Access("owner", "changes", "code")
LOG_OUT = Access("owner", "changes", "any")

ADMIN_READ = Access("administrator", "reads", "any")
ADMIN_CHANGE = Access("administrator", "changes", "writing")
ADMIN_ON_NODE = Access("administrator", "changes", "none")

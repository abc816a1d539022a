"""What belongs to whoever is logged in: quota, history, reports and tokens. Also the node that they are on."""

from typing import Any

from flask.typing import ResponseReturnValue

from netconfig.shared import operations as ops
from netconfig.shared import records
from netconfig_webui.api.operations import operation
from netconfig_webui.auth import client, who


@operation("GET /node", "NodeAndToken")
def get_node() -> ResponseReturnValue:
    """Get the node's version and health, and the number of links that this token may see."""
    return client().node().to_dict() | {"token": who().to_dict()}


@operation("GET /quota", records.Usage, "sliver")
def get_quota(sliver: str | None = None) -> ResponseReturnValue:
    """Get your limits, and how much of them you use."""
    return client(sliver).quota().to_dict()


@operation("GET /history", records.AuditPage, "sliver search before limit")
def get_history(sliver: str | None = None, **page: Any) -> ResponseReturnValue:
    """List your entries in the audit log, newest first."""
    return client(sliver).history(**page).to_dict()


@operation("GET /reports", ops.Reports, "sliver")
def list_reports(sliver: str | None = None) -> ResponseReturnValue:
    """List the kept reports of your links that have ended, newest first."""
    return {"reports": [report.to_dict() for report in client(sliver).reports()]}


@operation("GET /reports/{report_id}", records.Report, "sliver")
def get_report(report_id: int, sliver: str | None = None) -> ResponseReturnValue:
    """Get a kept report."""
    return client(sliver).report(report_id).to_dict()


@operation("GET /tokens", ops.Tokens, "sliver")
def list_tokens(sliver: str | None = None) -> ResponseReturnValue:
    """List your tokens and sessions. Only the netconfig command makes new ones."""
    return {"tokens": [token.to_dict() for token in client(sliver).tokens()]}


@operation("DELETE /tokens/{token_id}", records.Token, "sliver dry_run")
def revoke_token(token_id: int, sliver: str | None = None, dry_run: bool = False) -> ResponseReturnValue:
    """Revoke a token, or end a session."""
    return client(sliver).revoke_token(token_id, dry_run=dry_run)[0].to_dict()


@operation("GET /session", records.Token)
def get_session() -> ResponseReturnValue:
    """Describe the token that this request came with."""
    return who().to_dict()


@operation("DELETE /session", records.Token)
def log_out() -> ResponseReturnValue:
    """Revoke the token that this request came with."""
    client().logout()
    return who().to_dict()

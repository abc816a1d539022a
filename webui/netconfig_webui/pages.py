"""The pages. Each is an empty frame that anyone may fetch, and that its script fills from the API."""

import json
import os
from dataclasses import dataclass
from functools import partial

from flask import Blueprint, render_template, request

from netconfig import Client
from netconfig_webui import auth


@dataclass(frozen=True)
class Page:
    name: str
    path: str
    title: str
    for_administrators: bool = False


PAGES = (
    Page("node", "/admin", "Node", for_administrators=True),
    Page("all-links", "/admin/links", "All links", for_administrators=True),
    Page("all-topologies", "/admin/topologies", "All topologies", for_administrators=True),
    Page("rules", "/admin/rules", "Rules", for_administrators=True),
    Page("entries", "/admin/entries", "Entries", for_administrators=True),
    Page("audit", "/admin/audit", "Audit log", for_administrators=True),
    Page("fleet", "/admin/fleet", "Fleet", for_administrators=True),
    Page("links", "/", "Links"),
    Page("topologies", "/topologies", "Topologies"),
    Page("profiles", "/profiles", "Profiles"),
    Page("account", "/account", "Quota and history"),
)

blueprint = Blueprint("pages", __name__)


@blueprint.route("/login", methods=["GET", "POST"])
def login() -> str:
    """Spend a login code. The page that comes back keeps the session where only this host and port can read it."""
    # A user may paste the whole link.
    code = request.values.get("code", "").rpartition("code=")[2].strip()
    if not code or request.method == "HEAD" or not auth.is_own_navigation():
        return render_template("login.html", code=code[:200])
    session = auth.try_token(code, Client.redeem)
    first_page = next(page for page in PAGES if page.for_administrators == session.administrator)
    return _show(first_page, json.dumps(session.to_dict() | {"hostname": os.uname().nodename}))


def _show(page: Page, new_session: str | None = None) -> str:
    return render_template(f"{page.name}.html", page=page, pages=PAGES, new_session=new_session)


for _page in PAGES:
    blueprint.add_url_rule(_page.path, _page.name, partial(_show, _page))

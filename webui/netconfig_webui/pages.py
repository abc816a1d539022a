"""The pages. Each is a frame, which its script fills from the API."""

import os
from dataclasses import dataclass
from functools import partial

from flask import Blueprint, Response, make_response, redirect, render_template, request, url_for

from netconfig import Client
from netconfig_webui import auth
from netconfig_webui.accounts import account_names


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
def login() -> Response:
    # A user may paste the whole link.
    code = request.values.get("code", "").rpartition("code=")[2].strip()
    if not code or request.method == "HEAD" or not auth.is_own_navigation():
        return make_response(render_template("login.html", code=code[:200]))
    session = auth.try_token(code, Client.redeem)
    response = make_response(redirect(url_for("pages.node" if session.administrator else "pages.links"), 303))
    auth.set_session(response, session)
    return response


def _show(page: Page) -> str:
    who = auth.who()
    if page.for_administrators:
        auth.require_administrator()
    # An administrator sees a user's pages as that user would.
    sliver = (request.args.get("sliver") or "root")[:64] if who.administrator else who.sliver or ""
    return render_template(
        f"{page.name}.html",
        page=page,
        pages=[each for each in PAGES if who.administrator or not each.for_administrators],
        who=who,
        sliver=sliver,
        account=(None if who.administrator else account_names([sliver])[sliver]) or sliver,
        hostname=os.uname().nodename,
        csrf_token=auth.csrf_token(),
    )


for _page in PAGES:
    blueprint.add_url_rule(_page.path, _page.name, partial(_show, _page))

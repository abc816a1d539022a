"""Puts the Flask application together."""

from flask import Flask, Response, request

from netconfig_webui import auth, errors, monitoring, pages
from netconfig_webui.api import blueprint as api_blueprint
from netconfig_webui.fleet import Fleet
from netconfig_webui.throttle import Throttle

MAX_BODY_BYTES = 6 * 1024 * 1024

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def create_app(fleet: Fleet) -> Flask:
    app = Flask(__name__)
    app.config.update(MAX_CONTENT_LENGTH=MAX_BODY_BYTES, MAX_FORM_MEMORY_SIZE=4096, PROVIDE_AUTOMATIC_OPTIONS=False)
    app.url_map.merge_slashes = False
    app.extensions.update(fleet=fleet, throttle=Throttle(), health=monitoring.Health())
    app.before_request(auth.require_token)
    app.after_request(_secure)
    app.register_error_handler(Exception, errors.respond)
    for blueprint in (pages.blueprint, monitoring.blueprint, api_blueprint):
        app.register_blueprint(blueprint)
    return app


def _secure(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response

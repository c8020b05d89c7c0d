"""The dashboard and the API's reference. Every URL in them is relative, so they work under any proxy's sub-path."""

import re
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse, RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

STATIC = Path(__file__).parent / "static"
DASHBOARD = STATIC / "index.html"


def add_browser_routes(api: FastAPI) -> None:
    api.mount("/static", StaticFiles(directory=STATIC))
    api.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))

    @api.get("/", include_in_schema=False)
    async def dashboard() -> Response:
        return FileResponse(DASHBOARD)

    @api.get("/docs", include_in_schema=False)
    async def reference() -> Response:
        return get_swagger_ui_html(
            title=f"{api.title} - Swagger UI",
            openapi_url="openapi.json",
            swagger_js_url="swagger/swagger-ui-bundle.js",
            swagger_css_url="swagger/swagger-ui.css",
            swagger_favicon_url="swagger/favicon.png",
        )

    @api.exception_handler(404)
    async def drop_a_trailing_slash(request: Request, error: HTTPException) -> Response:
        """Redirect to a relative URL. Starlette's own redirect is absolute, and would lose a proxy's sub-path."""
        found = re.search(r"([^/]+)/$", request.scope["raw_path"].decode())
        if not found:
            return await http_exception_handler(request, error)
        query = request.scope["query_string"].decode("latin-1")
        return RedirectResponse(f"../{found[1]}?{query}".removesuffix("?"))

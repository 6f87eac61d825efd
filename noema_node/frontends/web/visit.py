"""One request to a page, and the ways to answer it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from aiohttp import web

from noema_node.api import Cortex, NoemaError
from noema_node.frontends.web.templating import render

PAGE_ROWS = 40


@dataclass(frozen=True)
class Visit:
    """`given` has the query or the form, and the parts of the path. `path` follows `prefix`."""

    cortex: Cortex
    prefix: str
    path: str
    query: Mapping[str, str]
    given: Mapping[str, str]
    revision: str

    def __getitem__(self, name: str) -> str:
        return self.given.get(name, "")

    def optional(self, name: str) -> str | None:
        return self[name].strip() or None

    def number(self, name: str, default: int = 0, most: int = 10**9) -> int:
        given = self[name] or str(default)
        if not (given.isascii() and given.isdigit() and len(given) < 10):
            raise NoemaError(f"`{name}` in this address has to be a number.")
        return min(int(given), most)

    def url(self, page: str = "", id: str = "", /, **query: object) -> str:
        asked = urlencode({name: value for name, value in query.items() if value})
        return self.prefix + page + f"/{quote(id, safe='')}" * bool(id) + f"?{asked}" * bool(asked)

    def here(self, **changed: object) -> str:
        """This page's address with other values in its query."""
        return self.url(quote(self.path), **{**self.query, "done": None, **changed})

    def part(self, template: str, status: int = 200, /, **values: Any) -> web.Response:
        text = render(template, visit=self, url=self.url, **values)
        return web.Response(text=text, status=status, content_type="text/html")

    def page(self, template: str, status: int = 200, /, **values: Any) -> web.Response:
        waiting, warnings = self.cortex.decisions(0).total, self.cortex.warnings()
        return self.part(template, status, waiting=waiting, warnings=warnings, **values)

    def go(self, page: str = "", id: str = "", /, **query: object) -> web.Response:
        """The answer to a form that has done its work."""
        return web.Response(status=204, headers={"HX-Redirect": self.url(page, id, **query)})


View = Callable[[Visit], web.Response]
ROUTES: list[tuple[str, str, View]] = []


def route(method: str, path: str) -> Callable[[View], View]:
    def register(view: View) -> View:
        ROUTES.append((method, path, view))
        return view

    return register

"""Send an attachment so that it can never run as a page."""

import asyncio
from urllib.parse import quote

from aiohttp import web

from noema_node.api import Content, NoemaError

# By extension. The system's own table could call anything HTML.
_TYPES = {
    **{name: f"image/{name}" for name in ("png", "jpeg", "gif", "webp", "avif", "bmp")},
    **{name: f"audio/{name}" for name in ("wav", "ogg", "flac")},
    **{name: f"video/{name}" for name in ("mp4", "webm")},
    "jpg": "image/jpeg",
    "svg": "image/svg+xml",
    "mp3": "audio/mpeg",
    "m4a": "audio/mp4",
}
_OTHER = "application/octet-stream"


def media_type(path: str) -> str:
    return _TYPES.get(path.rpartition(".")[2].lower(), _OTHER)


async def send(request: web.Request, content: Content) -> web.StreamResponse:
    """SVG shows inside a note, where it runs nothing. On its own it is a download, like HTML."""
    kind, name = media_type(content.path), quote(content.path.rpartition("/")[2], safe="")
    how = "inline" if kind.startswith("image/") and kind != _TYPES["svg"] else "attachment"
    response = web.StreamResponse(
        headers={
            "Content-Type": kind,
            "Content-Disposition": f"{how}; filename*=UTF-8''{name}",
            "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'",
            "Accept-Ranges": "bytes",
        }
    )
    start, end = 0, content.size
    if "Range" in request.headers:
        try:
            start, end, _ = request.http_range.indices(content.size)
        except ValueError:
            end = 0
        if start >= end:
            return web.Response(status=416, headers={"Content-Range": f"bytes */{content.size}"})
        response.set_status(206)
        response.headers["Content-Range"] = f"bytes {start}-{end - 1}/{content.size}"
    blocks, left = content.read(start), end - start
    block = await asyncio.to_thread(next, blocks, b"")
    response.content_length = left
    await response.prepare(request)
    try:
        while block:
            await response.write(block[:left])
            left -= len(block)
            block = await asyncio.to_thread(next, blocks, b"") if left > 0 else b""
    except (NoemaError, ConnectionError):
        # The file has changed since the first block. A short answer tells the browser so.
        response.force_close()
    return response

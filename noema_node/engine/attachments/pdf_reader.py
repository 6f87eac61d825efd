"""A program: read a JSON list of PDF files from stdin, and print each one's text as a JSON line."""

import json
import sys

_MOST_CHARS = 1_000_000


def text_of(file: str) -> str:
    """Empty for one that is damaged, needs a password, or has only pictures."""
    import pypdfium2

    pages: list[str] = []
    try:
        with pypdfium2.PdfDocument(file) as document:
            for page in document:
                pages.append(page.get_textpage().get_text_bounded())
                if sum(map(len, pages)) > _MOST_CHARS:
                    break
    except (pypdfium2.PdfiumError, OSError):
        pass
    return "\n\n".join(pages)[:_MOST_CHARS].encode(errors="replace").decode()


if __name__ == "__main__":
    for name in json.load(sys.stdin):
        print(json.dumps(text_of(name)), flush=True)

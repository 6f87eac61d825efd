"""The one API. Front ends import from this package and from nothing below it."""

"""Sign where this member listens, and pass on what other members have signed."""

from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from noema_node.model import clock
from noema_node.model.errors import NoemaError
from noema_node.model.log.event import verify
from noema_node.model.team import statements
from noema_node.store.config import settings_schema
from noema_node.store.db import address_cards, database, members, streams
from noema_node.store.db.address_cards import Card
from noema_node.store.store import Store
from noema_node.sync.protocol import BadMessageError, Message, field, text_in

_MOST_URLS = 8
_MOST_CARDS = 4096


def own_port(store: Store) -> int | None:
    """The one that the team was last told of."""
    with store.reading():
        card = address_cards.get(store.db, store.settings.id)
    return urlsplit(card["urls"][-1]).port if card and card["urls"] else None


def is_outdated(store: Store, urls: list[str]) -> bool:
    with store.reading():
        old = address_cards.get(store.db, store.settings.id)
        is_writer = members.role(store.db, store.settings.id) == "writer"
    return is_writer and (old["urls"] if old else []) != urls[:_MOST_URLS]


def publish(store: Store, urls: list[str]) -> None:
    with store.locked():
        own, key, urls = store.settings.id, store.signer.key, urls[:_MOST_URLS]
        old = address_cards.get(store.db, own)
        time = max(clock.now_ms(), old["time"] + 1 if old else 0)
        signature = store.signer.sign(statements.addresses(own, time, urls))
        address_cards.put(
            store.db, Card(member=own, time=time, urls=urls, key=key, signature=signature)
        )


def stamp(store: Store) -> str:
    with store.reading():
        return address_cards.stamp(store.db)


def known(store: Store) -> Message:
    with store.reading():
        cards = address_cards.everyone(store.db)
        return {"cards": [c for i, c in cards.items() if members.role(store.db, i) == "writer"]}


def learn(store: Store, message: Message) -> Message:
    """Keep the cards that are newer and prove themselves. Returns all that this node has."""
    if len(offered := field(message, "cards", list)) > _MOST_CARDS:
        raise BadMessageError("it has more than 4,096 cards")
    with store.reading():
        times = {i: card["time"] for i, card in address_cards.everyone(store.db).items()}
        new = [card for said in offered if (card := _checked(store, said, times))]
    if new:
        with store.locked(), database.without_fsync(store.db), database.transaction(store.db):
            for card in new:
                address_cards.put(store.db, card)
    return known(store)


def _checked(store: Store, said: Any, times: dict[str, int]) -> Card | None:
    """`times` moves on with each card that is checked, so a request costs one check a member."""
    with suppress(NoemaError):
        member, key, signature = (text_in(said, k) for k in ("member", "key", "signature"))
        time, urls = field(said, "time", int), field(said, "urls", list)
        if not times.get(member, 0) < time < clock.now_ms() + 366 * clock.DAY_MS:
            return None
        times[member] = clock.LAST_MS
        is_small = len(urls) <= _MOST_URLS and all(type(u) is str and len(u) < 300 for u in urls)
        if (
            is_small
            and members.role(store.db, member) == "writer"
            and key in streams.pinned(store.db, member)
            and all(settings_schema.check_endpoint(url).startswith("https://") for url in urls)
            and verify(key, statements.addresses(member, time, urls), signature)
        ):
            return Card(member=member, time=time, urls=urls, key=key, signature=signature)
    return None

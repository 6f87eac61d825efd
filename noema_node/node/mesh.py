"""Decide which peers a node keeps links to, as members come, go and move."""

import time
from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from noema_node.model.team import links
from noema_node.node.restart_jobs import Job
from noema_node.store.config.cortex_md import Peer, Settings
from noema_node.store.db import address_cards, members, team_log
from noema_node.store.store import Store
from noema_node.sync.team import addresses, member_peers
from noema_node.sync.team.member_peers import Dialable

_TURN_SECONDS = 300
_RETRY_SECONDS = 10
_MOST_HINTS = 6


class View(NamedTuple):
    """`own_urls` is what this member has published. `fingerprints` are the writers', by id."""

    peers: Dialable
    own_urls: tuple[str, ...]
    interfaces: tuple[str, ...]
    fingerprints: dict[str, str]


class Mesh:
    """`errors` has each peer's last failure by its key, and "" while sync with it works."""

    def __init__(self, errors: Mapping[str, str]) -> None:
        self._errors = errors
        self._inputs: object = None
        self._view = View(Dialable([], {}), (), (), {})
        self._announced: dict[str, list[str]] = {}
        self._hints: dict[str, list[str]] = {}
        self._is_on_network = False

    def idle_state(self) -> object:
        """What `look` and `choose` depend on that is in no file. Failed members take turns."""
        turn = time.time() // _RETRY_SECONDS if any(self._errors.values()) else None
        interfaces = self._is_on_network and [*addresses.interfaces()]
        return {**self._errors}, {**self._announced}, self._hints, turn, interfaces

    def look(self, store: Store) -> View:
        """A busy node looks each second, so a team is read again only when it has changed."""
        with store.reading():
            settings, db = store.settings, store.db
            if not settings.founder:
                return View(member_peers.dialable(store), (), (), {})
            stamps = team_log.stamp(db), address_cards.stamp(db), time.monotonic() // _RETRY_SECONDS
            if (inputs := (store.openings, settings, self._hints, stamps)) != self._inputs:
                card = address_cards.get(db, settings.id)
                writers = (m for m in members.everyone(db).values() if m.role == "writer")
                self._inputs, self._view = (
                    inputs,
                    View(
                        member_peers.dialable(store, self._hints),
                        (*card["urls"],) if card else (),
                        (),
                        {member.id: member.fingerprint for member in writers},
                    ),
                )
        self._is_on_network = not addresses.is_on_loopback(settings)
        return self._view._replace(
            interfaces=(*addresses.interfaces(),) if self._is_on_network else ()
        )

    def choose(self, settings: Settings, view: View) -> list[Peer]:
        known, now = view.peers.members, time.time()
        self._take_hints(view)
        failed = sorted(i for i, peer in known.items() if self._errors.get(peer.key))
        chosen = links.choose(settings.id, known.keys() - failed, int(now // _TURN_SECONDS))
        # The member that this one joined through may be the only one that it can reach.
        working = [self._errors.get(known[i].key) == "" for i in chosen]
        is_settled = all(working) if failed else any(working)
        chosen += (i for i, p in known.items() if not p.member and (i in failed or not is_settled))
        spare = max(1, links.DIALLED + 1 - len(chosen))
        start = int(now // _RETRY_SECONDS) * spare
        chosen += (failed[(start + n) % len(failed)] for n in range(spare) if failed)
        return [*view.peers.fixed, *(known[i] for i in dict.fromkeys(chosen))]

    def _take_hints(self, view: View) -> None:
        """Only for members that cannot be reached, so that no announcement disturbs a link."""
        peers = (*view.peers.fixed, *view.peers.members.values())
        working = {peer.fingerprint for peer in peers if self._errors.get(peer.key) == ""}
        self._hints = self._hints | {
            member: urls
            for member, urls in self._announced.items()
            if view.fingerprints.get(member) not in working
        }

    def _on_hint(self, member: str, urls: list[str]) -> None:
        known = dict.fromkeys([*urls, *self._announced.get(member, ())])
        self._announced[member] = sorted([*known][:_MOST_HINTS])

    def discovery_jobs(self, settings: Settings, view: View) -> dict[Hashable, Job]:
        """It keeps to the address that the node is set to listen on, if that is a single one."""
        if not (settings.mesh and view.interfaces):
            return {}
        host = addresses.host_to_listen_on(settings) if settings.listen else addresses.EVERYWHERE
        interfaces = tuple(ip for ip in view.interfaces if host in (ip, addresses.EVERYWHERE))
        ports = (url.port for url in map(urlsplit, view.own_urls) if url.hostname in interfaces)
        port, fingerprint = next(ports, None), view.fingerprints.get(settings.id)
        own = (fingerprint, port) if port and fingerprint else None
        others = {i: found for i, found in view.fingerprints.items() if i != settings.id}
        job = partial(_discover, interfaces, settings.founder, own, others, self._on_hint)
        return {(interfaces, own, *others): Job("discovery", job)} if interfaces else {}


async def _discover(*arguments: Any) -> None:
    from noema_node.node import discovery  # A node with no team on a network need not import it.

    await discovery.run(*arguments)

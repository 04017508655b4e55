"""Readings from an OPC UA server.

The tags are polled. To a subscription, a steady value and a lost one look alike.
"""

import asyncio
from collections.abc import Sequence
from datetime import datetime

from asyncua import Client, Node, ua

from uq_core.errors import InputError
from uq_serve import clock
from uq_serve.monitoring.link import Link
from uq_serve.plant.inbox import Inbox
from uq_serve.plant.opcua.sampling import Sampler
from uq_serve.plant.opcua.server import Server
from uq_serve.plant.tags import Tag
from uq_serve.plant.worker import Worker

_POLLS = 20  # in a step, within these intervals
_INTERVALS = (50_000, 1_000_000)  # in microseconds
_MOST_NODES = 500  # in one request, which small servers limit


class OpcUaSource(Worker):
    """Reads every tag at even times. It never writes to the server."""

    def __init__(
        self,
        server: Server,
        tags: Sequence[Tag],
        inbox: Inbox,
        link: Link,
        silent_seconds: float | None,
    ) -> None:
        super().__init__(link)
        self._server = server
        self._inbox = inbox
        self._nodes = [_node_id(tag) for tag in tags]
        shortest, longest = _INTERVALS
        if inbox.step < 4 * shortest:
            raise InputError(
                f"A step of {inbox.step / 1e6:g} s is too short for OPC UA, which needs "
                f"{4 * shortest / 1e6:g} s. Send such readings by MQTT, or to /readings."
            )
        self._interval = max(shortest, min(inbox.step // _POLLS, longest))
        self._sampler = Sampler(tags, inbox.step, self._interval, silent_seconds, link)

    def session(self) -> None:
        """Whatever the server does not answer for is a gap."""
        asyncio.run(self._poll())

    async def _poll(self) -> None:
        async with self._server.connected() as client:
            nodes = await self._resolved(client)
            nodes.append(client.get_node(ua.ObjectIds.Server_ServerStatus_CurrentTime))
            while not self.stopping.is_set():
                wait = -clock.microseconds() % self._interval
                await asyncio.sleep(wait / 1e6)
                now = clock.microseconds() + self._interval // 2
                values: list[ua.DataValue] = []
                for start in range(0, len(nodes), _MOST_NODES):
                    values += await client.read_attributes(nodes[start : start + _MOST_NODES])
                now -= now % self._interval
                self._inbox.add(self._sampler.readings(values[:-1], _time_in(values[-1]), now))
                self.link.count()

    async def _resolved(self, client: Client) -> list[Node]:
        """A namespace's number may change when the server starts again, but its URI does not."""
        uris = await client.get_namespace_array()
        nodes = []
        for node in self._nodes:
            uri = getattr(node, "NamespaceUri", None)
            if uri and uri not in uris:
                raise ConnectionError(f"The server has no namespace {uri}. Correct the tags.")
            index = uris.index(uri) if uri else node.NamespaceIndex
            nodes.append(client.get_node(ua.NodeId(node.Identifier, ua.Int16(index))))
        return nodes


def _time_in(value: ua.DataValue) -> datetime:
    if value.Value is None or not isinstance(value.Value.Value, datetime):
        raise ConnectionError("The server does not tell its time, so no value's age is known.")
    return value.Value.Value


def _node_id(tag: Tag) -> ua.NodeId:
    if tag.field or tag.good:
        raise InputError(f"`field` and `good` are for MQTT. Leave them empty for {tag.name}.")
    try:
        return ua.NodeId.from_string(tag.name)
    except (ua.UaError, ValueError):
        raise InputError(
            f"The tag of {tag.sensor.name} is '{tag.name}', but must be a node's id, such as "
            "ns=2;s=Oven.T1, ns=2;i=1001 or nsu=urn:plant;s=Oven.T1."
        ) from None

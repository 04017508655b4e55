"""Readings from a broker, which keeps each message until it is on our disk."""

import secrets
from collections import defaultdict
from collections.abc import Sequence
from time import monotonic
from typing import Any, NamedTuple

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.subscribeoptions import SubscribeOptions

from uq_readers import listing
from uq_serve import clock
from uq_serve.monitoring.link import Link
from uq_serve.plant.inbox import Inbox
from uq_serve.plant.mqtt.broker import TURN_SECONDS, Broker, check_topic, properties, turn
from uq_serve.plant.mqtt.payloads import LARGEST_PAYLOAD, readings_in
from uq_serve.plant.tags import Reading, Tag, brief
from uq_serve.plant.worker import Worker

_SESSION = {
    "SessionExpiryInterval": 7 * 86_400,
    # A broker drops what waits beyond its queue, but not what is on its way. That lies in the
    # broker's memory and the socket, and never in ours.
    "ReceiveMaximum": 30_000,
    "MaximumPacketSize": 4 * LARGEST_PAYLOAD,  # the broker discards any that is larger
}
_BATCH_SECONDS = 0.1
_PAUSE_SECONDS = 0.005  # a broker may be waiting for acknowledgements
_MOST_IDENTIFIERS = 2**28 - 1


class Taken(NamedTuple):
    """A message that awaits its acknowledgement."""

    packet: int
    qos: int
    readings: list[Reading]


class MqttSource(Worker):
    """Subscribes to each tag's topic at QoS 1, in a session that outlasts the connection."""

    def __init__(self, broker: Broker, tags: Sequence[Tag], inbox: Inbox, link: Link) -> None:
        super().__init__(link)
        self._broker = broker
        self._inbox = inbox
        self._tags: dict[str, list[Tag]] = defaultdict(list)
        for tag in tags:
            check_topic(tag.name, f"The tag of {tag.sensor.name}")
            self._tags[tag.name].append(tag)
        self._batch: list[Taken] = []
        self._subscription = 0

    def session(self) -> None:
        """If a batch cannot be stored, the connection ends, and the broker sends it again."""
        client = self._broker.client(self._broker.credentials.client_id or self._inbox.name())
        client.on_message = self._on_message
        client.on_subscribe = self._on_subscribe
        self._batch = []
        # A message bears the identifier of the subscription that it matched on reaching the broker.
        # With a new one for each connection, those that have waited can be told from the others.
        self._subscription = 1 + secrets.randbelow(_MOST_IDENTIFIERS)
        with self._broker.connected(client, clean=False, **_SESSION) as told:
            marked = properties(PacketTypes.SUBSCRIBE, SubscriptionIdentifier=self._subscription)
            can_mark = getattr(told, "SubscriptionIdentifierAvailable", True)
            topics = [(topic, SubscribeOptions(qos=1)) for topic in self._tags]
            client.subscribe(topics, properties=marked if can_mark else None)
            while not self.stopping.is_set():
                self._gather(client)
                self._store(client)
            client.disconnect()

    def _gather(self, client: Client) -> None:
        """Read until messages pause, so that one write to the disk serves many."""
        turn(client, TURN_SECONDS)
        until = monotonic() + _BATCH_SECONDS
        count = 0
        while count < len(self._batch) and monotonic() < until:
            count = len(self._batch)
            turn(client, _PAUSE_SECONDS)

    def _store(self, client: Client) -> None:
        batch, self._batch = self._batch, []
        if not batch:
            return
        self._inbox.add([reading for taken in batch for reading in taken.readings])
        for taken in batch:
            client.ack(taken.packet, taken.qos)
        self.link.count(len(batch))

    def _on_message(self, client: Client, _: Any, message: MQTTMessage) -> None:
        """Even a message of no use is acknowledged, or it would come back for ever."""
        readings = []
        try:
            readings = self._readings(client, message)
        except Exception as error:  # no message may stop the stream, however odd it is
            self.link.reject("unreadable", f"A message could not be read: {type(error).__name__}.")
        self._batch.append(Taken(message.mid, message.qos, readings))

    def _readings(self, client: Client, message: MQTTMessage) -> list[Reading]:
        if (tags := self._tags.get(message.topic)) is None:
            client.unsubscribe(message.topic)  # the session has kept it from an earlier table
            self.link.reject("no tag", f"The topic {brief(message.topic)} is no longer a tag.")
            return []
        matched = getattr(message.properties, "SubscriptionIdentifier", ())
        fresh = self._subscription in matched and not message.retain
        arrived = clock.microseconds() if fresh else None
        return readings_in(bytes(message.payload), tags, arrived, self.link)

    def _on_subscribe(self, _: Client, __: Any, ___: int, reasons: list[Any], ____: Any) -> None:
        granted = dict(zip(self._tags, reasons, strict=True))
        trouble = ""
        if refused := [topic for topic, reason in granted.items() if reason.is_failure]:
            trouble = f"The broker refused {listing(refused, 5)}: {granted[refused[0]]}."
        self.link.up(trouble)

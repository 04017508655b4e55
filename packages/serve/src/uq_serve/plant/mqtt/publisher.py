"""Telling a broker the status, in a way that cannot outlive the service."""

from time import monotonic
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.packettypes import PacketTypes

from uq_serve.monitoring.link import Link
from uq_serve.plant.bulletin import LIFE_SECONDS, Bulletin, as_message, unavailable
from uq_serve.plant.mqtt.broker import Broker, check_topic, properties, turn
from uq_serve.plant.worker import Worker

_REPEAT_SECONDS = LIFE_SECONDS / 3
_STALE_SECONDS = 10


class MqttPublisher(Worker):
    """Keeps one retained message up to date.

    If the service dies, its last will replaces that. If the broker dies too, the message expires.
    """

    def __init__(self, broker: Broker, link: Link) -> None:
        super().__init__(link)
        self._broker = broker
        self._topic = broker.address.path
        check_topic(self._topic, "The topic of --publish")
        self._offered = unavailable("The service is starting."), monotonic()

    def offer(self, bulletin: Bulletin) -> None:
        """This is so now. Unless it is said again soon, it is withdrawn."""
        self._offered = bulletin, monotonic()

    def session(self) -> None:
        """Publish each change at once, and repeat it well before it expires."""
        stated = self._broker.credentials.client_id
        client = self._broker.client(stated and f"{stated}-status")
        will = as_message(unavailable("The service has stopped, or has lost the broker."))
        client.will_set(self._topic, will, qos=1, retain=True)
        client.on_publish = self._on_publish
        expiring = properties(PacketTypes.PUBLISH, MessageExpiryInterval=LIFE_SECONDS)
        sent: Bulletin | None = None
        due = 0.0
        with self._broker.connected(client, clean=True):
            while not self.stopping.is_set():
                if (bulletin := self._current()) != sent or monotonic() > due:
                    client.publish(self._topic, as_message(bulletin), 1, True, expiring)
                    sent = bulletin
                    due = monotonic() + _REPEAT_SECONDS
                turn(client)

    def _current(self) -> Bulletin:
        bulletin, when = self._offered
        if monotonic() - when > _STALE_SECONDS:
            return unavailable("The model is too busy to say.")
        return bulletin

    def _on_publish(self, _: Client, __: Any, ___: int, reason: Any, ____: Any) -> None:
        if reason.is_failure:
            self.link.up(f"The broker refused the message: {reason}.")
        else:
            self.link.up()
            self.link.count()

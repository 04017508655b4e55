"""All that runs beside the web server while it is connected to a plant."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import lru_cache, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from uq_core import InputError, Sensor
from uq_core.data.layout import Histories
from uq_core.plugins import install_command
from uq_serve.monitoring.link import Link
from uq_serve.plant.address import Address
from uq_serve.plant.bulletin import Bulletin, bulletin_of, check_quantities, unavailable
from uq_serve.plant.credentials import Credentials
from uq_serve.plant.relay import Relay
from uq_serve.plant.settings import Plant
from uq_serve.plant.tags import Tag, read_tags
from uq_serve.plant.worker import Worker, in_words
from uq_serve.readings.cadence import assumption, live_step, why_not_live
from uq_serve.service import Service
from uq_serve.work_queue import WorkQueue

if TYPE_CHECKING:
    from uq_serve.plant.mqtt.broker import Broker
    from uq_serve.plant.mqtt.publisher import MqttPublisher

_LIBRARIES = {"mqtt": "paho", "opcua": "asyncua"}
_BULLETIN_SECONDS = 0.25
_RETRY_SECONDS = 1
_Turn = Callable[[WorkQueue], Awaitable[None]]


class Connection:
    """A source, a publisher, both or neither. Mistakes are refused before anything connects."""

    def __init__(self, plant: Plant, service: Service) -> None:
        self._plant = plant
        self._service = service
        self._workers: list[Worker] = []
        self._turns: list[tuple[_Turn, float, Link]] = []
        _check_flags(plant)
        if plant.source:
            self._add_source(Address.parse(plant.source, "--source", ("mqtts", "mqtt", "opc.tcp")))
        if plant.publish:
            self._add_publisher(Address.parse(plant.publish, "--publish", ("mqtts", "mqtt")))
        service.links = [worker.link for worker in self._workers]

    @asynccontextmanager
    async def running(self, queue: WorkQueue) -> AsyncIterator[None]:
        """For the life of the web server."""
        for worker in self._workers:
            worker.start()
        tasks = [asyncio.create_task(self._repeat(queue, *turn)) for turn in self._turns]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*(asyncio.to_thread(worker.stop) for worker in self._workers))

    def _add_source(self, address: Address) -> None:
        _check_installed(address)
        tags = self._tags()
        link = Link("source", str(address))
        relay = Relay(self._service, link)
        if address.protocol == "mqtt":
            from uq_serve.plant.mqtt.source import MqttSource

            if address.path:
                raise InputError("--source takes no topic. Give each topic in full in --tags.")
            self._workers.append(MqttSource(self._broker(address), tags, relay.inbox, link))
        else:
            from uq_serve.plant.opcua.server import Server
            from uq_serve.plant.opcua.source import OpcUaSource

            credentials = Credentials.read(address.protocol, self._plant.credentials)
            server = Server(address, credentials, self._plant.insecure)
            silence = self._service.limits.silent_seconds
            self._workers.append(OpcUaSource(server, tags, relay.inbox, link, silence))
        self._turns.append((relay.turn, relay.seconds, link))

    def _add_publisher(self, address: Address) -> None:
        _check_installed(address)
        from uq_serve.plant.mqtt.publisher import MqttPublisher

        sensor = self._service.sensor
        if live_step(sensor.layout) is None:
            raise InputError(f"--publish needs dated readings. {why_not_live(sensor.layout)}")
        publisher = MqttPublisher(self._broker(address), Link("publisher", str(address)))
        check_quantities(sensor, self._plant.quantities)
        self._workers.append(publisher)
        self._bulletin_of = lru_cache(1)(partial(bulletin_of, quantities=self._plant.quantities))
        self._turns.append((partial(self._tell, publisher), _BULLETIN_SECONDS, publisher.link))

    def _broker(self, address: Address) -> "Broker":
        from uq_serve.plant.mqtt.broker import Broker

        credentials = Credentials.read(address.protocol, self._plant.credentials)
        return Broker(address, credentials, self._plant.insecure)

    def _tags(self) -> list[Tag]:
        sensor = self._service.sensor
        _check_step(sensor)
        assert self._plant.tags is not None and isinstance(sensor.layout.inputs, Histories)
        return read_tags(self._plant.tags, sensor.layout.inputs)

    async def _tell(self, publisher: "MqttPublisher", queue: WorkQueue) -> None:
        def current() -> Bulletin:
            self._service.feed.refresh()
            return self._bulletin_of(self._service.feed.shown)

        try:
            publisher.offer(await queue.run(current))
        except Exception:
            publisher.offer(unavailable("The service cannot issue a band. Its page says why."))
            raise

    async def _repeat(self, queue: WorkQueue, turn: _Turn, seconds: float, link: Link) -> None:
        folder = str(self._service.sensor.path.resolve())
        while True:
            try:
                await turn(queue)
                link.held_up("")
            except Exception as error:  # it is shown, and the work is tried again
                link.held_up(in_words(error).replace(folder, "RUN"))
                await asyncio.sleep(_RETRY_SECONDS)
            await asyncio.sleep(seconds)


def _check_flags(plant: Plant) -> None:
    if plant.source and not plant.tags:
        raise InputError("--source needs --tags: a table with the columns tag, sensor and unit.")
    if plant.tags and not plant.source:
        raise InputError("--tags needs --source, as in --source mqtts://HOST.")
    if plant.quantities and not plant.publish:
        raise InputError("--quantity needs --publish, as in --publish mqtts://HOST/TOPIC.")


def _check_installed(address: Address) -> None:
    if find_spec(library := _LIBRARIES[address.protocol]) is None:
        raise InputError(f"{address} needs {library}. Run {install_command(address.protocol)}.")


def _check_step(sensor: Sensor) -> None:
    """A source is read at any rate, so its readings cannot show what unit the run's step has."""
    step = live_step(sensor.layout)
    if step is None or assumption(sensor.layout):
        raise InputError(f"--source needs the run's step. {why_not_live(sensor.layout)}")
    if step.months:
        raise InputError("This run's steps are months, so push them to /readings, not by --source.")

"""Asks an endpoint through the real client, with no run around it."""

from contextlib import closing

from pytest_tir.core.control import Control
from pytest_tir.core.settings import Settings
from pytest_tir.providers.client import Client, Connection
from pytest_tir.providers.dialect import Dialect
from pytest_tir.providers.endpoint import model_endpoint
from pytest_tir.providers.request import Conversation
from pytest_tir.providers.retry import Patience


class Sleepless(Control):
    """Records waits in place of sleeping, and lets them count as time gone by."""

    def __init__(self):
        super().__init__()
        self.waits = []

    def sleep(self, seconds):
        self.waits.append(seconds)

    def silence(self, server, since):
        return sum(self.waits)


def client_for(url, control=None, retries=12, timeout=30, **options):
    settings = Settings.parse({"api_url": url} | options)
    connection = Connection("endpoint", model_endpoint(settings), "m", Dialect.of(settings), timeout, Patience(retries))
    return closing(Client(connection, control or Sleepless()))


def question(id=1, pictures=()):
    conversation = Conversation()
    conversation.say(f"Sample {id}", pictures)
    return conversation


def ask(*args, **keywords):
    with client_for(*args, **keywords) as client:
        return client.chat(question())

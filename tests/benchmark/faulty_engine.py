"""An engine that goes wrong in the way that its schema names. Importable by a worker process."""

import os
import threading

from benchmarks.common.corpus import EOS_TOKEN_ID
from benchmarks.common.engines import Cursor, Engine, Refused


class FaultyEngine(Engine):
    name = "faulty"

    def load_vocabulary(self):
        pass

    def compile(self, case):
        if case.schema == "refuse":
            raise Refused("not supported")
        if case.schema == "raise":
            raise KeyError("oops")
        if case.schema == "exit":
            os._exit(3)
        if case.schema == "hang":
            threading.Event().wait()
        return case.schema

    def start(self, fault):
        self.bitmask.fill(-1)
        if fault == "never end":
            self.bitmask[0, EOS_TOKEN_ID >> 5] = 0
        return Cursor(fill=lambda: None, advance=lambda token_id: fault != "contradict the mask")


class UninstalledEngine(FaultyEngine):
    def load_vocabulary(self):
        raise ModuleNotFoundError("No module named 'faulty'")

"""Flower's own FedAvg on loopback: ``start_server`` in one process, ``start_client`` in another.

Every client has a thread and a gRPC connection of its own. Logging is off, which is quicker.
"""

import json
import logging
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Outcome(NamedTuple):
    model: list[np.ndarray]
    losses: list[float]
    accuracies: list[float]
    times_s: list[float]
    """Of each round's end."""


def flower_fedavg(folder, reference, devices, rounds, first_model, config):
    from tests.control.rig import manual, running

    control = manual()
    np.savez(folder / "first.npz", *first_model)
    case = [f"{control.listen}:{control.port}", str(folder), reference, devices, rounds, config]
    command = [sys.executable, "-m", "tests.flower_deployment"]
    with running([*command, "server", json.dumps(case)], stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == "listening\n"
        with running([*command, "clients", json.dumps(case)]) as clients:
            while not (folder / "history.json").exists():
                assert server.poll() is None and not clients.poll()
                time.sleep(0.2)
    with np.load(folder / "last.npz") as last:
        return Outcome(list(last.values()), *json.loads((folder / "history.json").read_text()))


def serve(address, folder, _reference, devices, rounds, config):
    from flwr.common import ndarrays_to_parameters, parameters_to_ndarrays
    from flwr.server import ServerConfig, start_server
    from flwr.server.strategy import FedAvg

    folder, history = Path(folder), []

    def accuracy_of(results):
        counts, accuracies = np.transpose([(count, one["accuracy"]) for count, one in results])
        return {"accuracy": counts @ accuracies / counts.sum()}

    class Observed(FedAvg):
        def initialize_parameters(self, client_manager):
            print("listening", flush=True)
            return super().initialize_parameters(client_manager)

        def configure_evaluate(self, server_round, parameters, client_manager):
            self.model = parameters
            return super().configure_evaluate(server_round, parameters, client_manager)

        def aggregate_evaluate(self, server_round, results, failures):
            assert len(results) == devices
            loss, metrics = super().aggregate_evaluate(server_round, results, failures)
            history.append((loss, metrics["accuracy"], time.monotonic()))
            if server_round == rounds:
                np.savez(folder / "last.npz", *parameters_to_ndarrays(self.model))
                (folder / "history.part").write_text(json.dumps(np.transpose(history).tolist()))
                (folder / "history.part").rename(folder / "history.json")
            return loss, metrics

    with np.load(folder / "first.npz") as first:
        strategy = Observed(
            min_fit_clients=devices,
            min_evaluate_clients=devices,
            min_available_clients=devices,
            accept_failures=False,
            initial_parameters=ndarrays_to_parameters(list(first.values())),
            on_fit_config_fn=lambda _: config,
            evaluate_metrics_aggregation_fn=accuracy_of,
        )
    start_server(server_address=address, config=ServerConfig(rounds), strategy=strategy)


def host(address, _folder, reference, devices, _rounds, _config):
    from flwr.client import start_client

    from testbed.plugins import imports

    clients = [imports.load(reference)(device).to_client() for device in range(devices)]
    with ThreadPoolExecutor(devices) as pool:
        for client in clients:
            pool.submit(start_client, server_address=address, client=client, insecure=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    {"server": serve, "clients": host}[sys.argv[1]](*json.loads(sys.argv[2]))

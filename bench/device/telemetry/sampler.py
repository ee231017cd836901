"""A probe that averages a stream of readings, and what the Jetson sources share."""

import threading
from abc import abstractmethod
from contextlib import closing
from typing import Dict, Generator, List, Mapping, Optional, Tuple

from bench.device.probe import Probe

Reading = Dict[str, float]
Readings = Generator[Reading, None, None]

INTERVAL_S = 0.1
# A source that is silent for this long is taken to be broken.
_PATIENCE_S = 5

# The rails that add up to a module's power, each counted once. AGX Orin's VDDQ_VDD2_1V8AO is
# inside VIN_SYS_5V0, and Thor's VIN, the carrier board's input, holds its other rails.
_TOTALS = (
    ("VIN",),
    ("VDD_IN",),
    ("POM_5V_IN",),
    ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"),
    ("GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"),
)
_SENSOR_OFF_C = -256


def jetson_reading(rails_mw: Mapping[str, float], sensors_c: Mapping[str, float]) -> Reading:
    """The whole module's power and its hottest sensor, where they are known."""
    reading = {}
    for rails in _TOTALS:
        if all(rail in rails_mw for rail in rails):
            reading["power_w"] = sum(rails_mw[rail] for rail in rails) / 1000
            break
    # The PMIC's figure is a constant, and a Wi-Fi card is not part of the module.
    real = [
        celsius
        for name, celsius in sensors_c.items()
        if celsius > _SENSOR_OFF_C and not name.startswith(("PMIC", "iwlwifi"))
    ]
    if real:
        reading["temperature_c"] = max(real)
    return reading


class Sampler(Probe):
    passes: Tuple[str, ...] = ("power",)
    failure: Optional[str] = None

    @abstractmethod
    def readings(self) -> Readings:
        """Endless, and paced by the source."""

    def start(self) -> None:
        self._taken: List[Reading] = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(
            target=self._collect, args=(self._taken, self._stopping), daemon=True
        )
        self._thread.start()

    def _collect(self, taken: List[Reading], stopping: threading.Event) -> None:
        try:
            with closing(self.readings()) as readings:
                for reading in readings:
                    # One that ends after `stop` is partly of what came next.
                    if not (stopping.is_set() and taken):
                        taken.append(reading)
                    if stopping.is_set():
                        return
            self.failure = f"{self.name} stopped by itself"
        except Exception as error:
            self.failure = f"{self.name}: {error}"
        # The mean of part of a stretch is not the stretch's.
        taken.clear()

    def stop(self) -> Reading:
        self._stopping.set()
        self._thread.join(_PATIENCE_S)
        values: Dict[str, List[float]] = {}
        for reading in list(self._taken):
            for key, value in reading.items():
                values.setdefault(key, []).append(value)
        return {key: sum(series) / len(series) for key, series in values.items()}

    def trial(self) -> Reading:
        """One reading, to learn what this source gives here."""
        self.start()
        return self.stop()

# Jetson AGX Thor (T5000): Blackwell GPU, no DLA. JetPack 7.
# Power modes include 120W and MAXN.
name: jetson-thor
extends: jetson
board: jetson-thor
device_tree: [p3834-0008]
dram_bus_bits: 256
dram_peak_gbps: 273.0       # at 4266 MHz

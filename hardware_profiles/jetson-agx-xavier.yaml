# Jetson AGX Xavier: Volta GPU, two DLAs. JetPack 4.6 or 5 (TensorRT 8.2 or 8.5).
name: jetson-agx-xavier
extends: jetson
board: jetson-agx-xavier
device_tree: [p2888, p2972, galen]
dram_bus_bits: 256
dram_peak_gbps: 136.5       # at 2133 MHz

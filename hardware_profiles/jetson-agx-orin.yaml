# Jetson AGX Orin: Ampere GPU, two DLAs. JetPack 5 to 7.
# Power modes: 15W, 30W, 50W, MAXN.
name: jetson-agx-orin
extends: jetson
board: jetson-agx-orin
device_tree: [p3701]
dram_bus_bits: 256
dram_peak_gbps: 204.7       # at 3199 MHz

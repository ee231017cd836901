# Jetson Nano, 2 and 4 GB: Maxwell GPU with no INT8, no DLA. JetPack 4.6 (TensorRT 8.2).
# Power modes: MAXN, 5W.
name: jetson-nano
extends: jetson
board: jetson-nano
device_tree: [p3448, p3450, jetson-nano]
dram_bus_bits: 64
dram_peak_gbps: 25.6        # at 1600 MHz
unsupported_precisions: [int8]
workspace_mib: 512          # more would make a build swap
